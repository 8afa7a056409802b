package iam

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// TokenPrefix starts every EKS login token.
const TokenPrefix = "k8s-aws-v1."

const clusterHeader = "x-k8s-aws-id"

var (
	// The URL is only checked, never fetched. Clients presign for their AWS endpoint, which here is loopback.
	stsOrigin = regexp.MustCompile(
		`^(https://sts(-fips)?(\.[a-z0-9-]+)?\.(amazonaws\.com|api\.aws)|http://(127\.0\.0\.1|localhost):\d+)$`)

	tokenParameters = strings.Fields(`action version x-amz-algorithm x-amz-credential x-amz-date x-amz-expires
		x-amz-security-token x-amz-signature x-amz-signedheaders x-amz-user-agent`)
)

// Login is who signed a Kubernetes login token, and when.
type Login struct {
	Identity
	Signed time.Time
}

// VerifyToken checks a login token as aws-iam-authenticator does. On an error, the Login holds the fields that could
// be determined.
func (d *Directory) VerifyToken(token, cluster string, lifetime time.Duration) (Login, error) {
	target, err := tokenURL(token)
	if err != nil {
		return Login{}, err
	}
	r := &http.Request{Method: http.MethodGet, URL: target, Host: target.Host, Header: http.Header{}}
	r.Header.Set(clusterHeader, cluster)
	signature, err := ParseSignature(r)
	if err != nil {
		return Login{}, err
	}
	login := Login{Signed: signature.Time}
	if signature.Service != "sts" || !slices.Contains(signature.headers, clusterHeader) {
		return login, fmt.Errorf("the token must be signed for STS, with the header %s", clusterHeader)
	}
	if login.Identity, err = d.Verify(r, nil, signature); err != nil {
		return login, fmt.Errorf("token for cluster %s: %w", cluster, err)
	}
	if time.Since(signature.Time) > lifetime {
		return login, fmt.Errorf("the token is older than %s", lifetime)
	}
	return login, nil
}

func tokenURL(token string) (*url.URL, error) {
	encoded, ok := strings.CutPrefix(token, TokenPrefix)
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || err != nil {
		return nil, errors.New("the token is not " + TokenPrefix + " followed by unpadded base64url")
	}
	target, err := url.Parse(string(decoded))
	if err != nil || !stsOrigin.MatchString(target.Scheme+"://"+target.Host) || target.Path != "/" {
		return nil, errors.New("the token does not hold an STS URL")
	}
	query := target.Query()
	for name, values := range query {
		if len(values) != 1 || !slices.Contains(tokenParameters, strings.ToLower(name)) {
			return nil, fmt.Errorf("the token has an unexpected parameter %s", name)
		}
	}
	if query.Get("Action") != "GetCallerIdentity" {
		return nil, errors.New("the token's action is not GetCallerIdentity")
	}
	if seconds, err := strconv.Atoi(query.Get("X-Amz-Expires")); err != nil || seconds < 0 || seconds > 900 {
		return nil, errors.New("the token's X-Amz-Expires must be 0 to 900")
	}
	return target, nil
}
