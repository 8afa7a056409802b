package aws

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"io"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/eksflow/eksflow/workflows/api"
)

// maxUserData bounds what compressed user data may expand to. EC2 stores at most 16 KiB.
const maxUserData = 1 << 20

// BootConfig is what a launch template boots.
type BootConfig struct {
	ImageID string
	// UserData is decoded. It may hold secrets, so it must never be shown or stored.
	UserData string
}

// BootConfig reads a version of a launch template. It returns the zero value if there is no such template or version.
func (s *Session) BootConfig(ctx context.Context, ref api.LaunchTemplate) (BootConfig, error) {
	if ref.ID == "" && ref.Name == "" {
		return BootConfig{}, nil
	}
	versions, err := s.templateVersions(ctx, cmp.Or(ref.ID, ref.Name), cmp.Or(ref.Version, "$Default"))
	if err != nil || len(versions) == 0 || versions[0].LaunchTemplateData == nil {
		return BootConfig{}, IgnoreAnyNotFound(err)
	}
	data := versions[0].LaunchTemplateData
	return BootConfig{aws.ToString(data.ImageId), decodeUserData(aws.ToString(data.UserData))}, nil
}

// decodeUserData undoes EC2's base64, and the gzip that eksctl and Terraform may add. Of damaged data it returns what
// can be read.
func decodeUserData(encoded string) string {
	data, _ := base64.StdEncoding.DecodeString(encoded)
	if reader, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		data, _ = io.ReadAll(io.LimitReader(reader, maxUserData))
	}
	return string(data)
}
