package aws

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/http"
	"regexp"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// workspaceHost matches the public, FIPS, dual-stack and VPC endpoints of Amazon Managed Service for Prometheus.
var workspaceHost = regexp.MustCompile(`(?:^|\.)aps-workspaces(?:-fips)?\.([a-z0-9-]+)\.`)

// SignPrometheusRequest signs a request to Amazon Managed Service for Prometheus with the session's credentials, for
// the region in its host name or else the session's.
func (s *Session) SignPrometheusRequest(req *http.Request) error {
	credentials, err := s.config.Credentials.Retrieve(req.Context())
	if err != nil {
		return err
	}
	payload := sha256.New()
	if req.GetBody != nil {
		body, err := req.GetBody()
		if err != nil {
			return err
		}
		if _, err := io.Copy(payload, body); err != nil {
			return err
		}
	}
	region := s.config.Region
	if match := workspaceHost.FindStringSubmatch(req.URL.Hostname()); match != nil {
		region = match[1]
	}
	return v4.NewSigner().
		SignHTTP(req.Context(), credentials, req, hex.EncodeToString(payload.Sum(nil)), "aps", region, time.Now())
}
