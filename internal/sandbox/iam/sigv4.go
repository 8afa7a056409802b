package iam

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Reasons to refuse a request.
var (
	ErrUnsigned         = errors.New("the request is not signed")
	ErrUnknownKey       = errors.New("unknown access key or session token")
	ErrExpiredKey       = errors.New("the session has expired")
	ErrBadSignature     = errors.New("the signature does not match")
	ErrSignatureExpired = errors.New("the signature has expired")
)

const (
	algorithm  = "AWS4-HMAC-SHA256"
	timeFormat = "20060102T150405Z"
	clockSkew  = 15 * time.Minute
)

// Signature is what a request claims under Signature Version 4.
type Signature struct {
	Region  string
	Service string
	Time    time.Time

	key, scope, sessionToken, value string
	headers                         []string
}

// ParseSignature reads the Authorization header, or the query of a presigned URL.
func ParseSignature(r *http.Request) (Signature, error) {
	fields := r.URL.Query()
	if header, ok := strings.CutPrefix(r.Header.Get("Authorization"), algorithm+" "); ok {
		fields = url.Values{
			"X-Amz-Date": r.Header["X-Amz-Date"], "X-Amz-Security-Token": r.Header["X-Amz-Security-Token"],
		}
		for part := range strings.SplitSeq(header, ",") {
			name, value, _ := strings.Cut(strings.TrimSpace(part), "=")
			fields.Set("X-Amz-"+name, value)
		}
	}
	key, scope, _ := strings.Cut(fields.Get("X-Amz-Credential"), "/")
	parts := strings.Split(scope, "/")
	signed, err := time.Parse(timeFormat, fields.Get("X-Amz-Date"))
	if len(parts) != 4 || err != nil {
		return Signature{}, ErrUnsigned
	}
	return Signature{
		Region: parts[1], Service: parts[2], Time: signed,
		key: key, scope: scope,
		sessionToken: fields.Get("X-Amz-Security-Token"),
		value:        fields.Get("X-Amz-Signature"),
		headers:      strings.Split(fields.Get("X-Amz-SignedHeaders"), ";"),
	}, nil
}

// Verify returns who signed the request. With ErrSignatureExpired it also returns the identity.
func (d *Directory) Verify(r *http.Request, body []byte, s Signature) (Identity, error) {
	identity, ok := d.lookup(s.key)
	switch {
	case !ok || identity.SessionToken != s.sessionToken:
		return Identity{}, ErrUnknownKey
	case !identity.Expires.IsZero() && time.Now().After(identity.Expires):
		return Identity{}, ErrExpiredKey
	case !hmac.Equal([]byte(s.value), []byte(s.compute(r, body, identity.SecretAccessKey))):
		return Identity{}, ErrBadSignature
	case time.Since(s.Time).Abs() > clockSkew:
		return identity, ErrSignatureExpired
	}
	return identity, nil
}

func (s Signature) compute(r *http.Request, body []byte, secret string) string {
	key := []byte("AWS4" + secret)
	for part := range strings.SplitSeq(s.scope, "/") {
		key = mac(key, part)
	}
	toSign := strings.Join([]string{
		algorithm, s.Time.Format(timeFormat), s.scope, digest([]byte(s.canonicalRequest(r, body))),
	}, "\n")
	return hex.EncodeToString(mac(key, toSign))
}

func (s Signature) canonicalRequest(r *http.Request, body []byte) string {
	path := cmp.Or(r.URL.EscapedPath(), "/")
	payload := digest(body)
	if s.Service == "s3" {
		payload = cmp.Or(r.Header.Get("X-Amz-Content-Sha256"), "UNSIGNED-PAYLOAD")
	} else {
		// Every service but S3 escapes the path a second time.
		path = strings.ReplaceAll(escape(path), "%2F", "/")
	}
	query := r.URL.Query()
	query.Del("X-Amz-Signature")
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(query)) {
		for _, value := range slices.Sorted(slices.Values(query[name])) {
			pairs = append(pairs, escape(name)+"="+escape(value))
		}
	}
	var headers strings.Builder
	for _, name := range s.headers {
		value := strings.Join(r.Header.Values(name), ",")
		switch name {
		case "host":
			value = r.Host
		case "transfer-encoding":
			value = strings.Join(r.TransferEncoding, ",")
		}
		fmt.Fprintf(&headers, "%s:%s\n", name, strings.Join(strings.Fields(value), " "))
	}
	return strings.Join([]string{
		r.Method, path, strings.Join(pairs, "&"), headers.String(), strings.Join(s.headers, ";"), payload,
	}, "\n")
}

func escape(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func mac(key []byte, data string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(data))
	return h.Sum(nil)
}
