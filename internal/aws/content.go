package aws

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
)

// Secret reads a secret or a parameter, from the cluster's region unless its ARN names another.
func (s *Session) Secret(ctx context.Context, ref secrets.Reference) (string, error) {
	parsed, _ := arn.Parse(ref.Name) // A plain name has no region.
	value, err := readSecret(ctx, s.configFor(parsed.Region), ref)
	if IsAnyNotFound(err) {
		return "", problem.New(problem.BadInput,
			"there is no secret %s in account %s; create it, or correct the reference", ref, s.Account)
	}
	return value, err
}

func readSecret(ctx context.Context, cfg aws.Config, ref secrets.Reference) (string, error) {
	if ref.Store == secrets.ParameterStore {
		out, err := ssm.NewFromConfig(cfg).
			GetParameter(ctx, &ssm.GetParameterInput{Name: &ref.Name, WithDecryption: new(true)})
		if err != nil {
			return "", err
		}
		return aws.ToString(out.Parameter.Value), nil
	}
	out, err := secretsmanager.NewFromConfig(cfg).
		GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &ref.Name})
	if err != nil {
		return "", err
	}
	return aws.ToString(out.SecretString) + string(out.SecretBinary), nil
}

// OpenS3Object opens an S3 object, in whichever region its bucket is.
func (s *Session) OpenS3Object(ctx context.Context, bucket, key string) (io.ReadCloser, error) {
	get := func(region string) (*s3.GetObjectOutput, error) {
		return s3.NewFromConfig(s.configFor(region), func(o *s3.Options) {
			o.UsePathStyle = o.BaseEndpoint != nil // A custom endpoint has no host name for each bucket.
			o.DisableLogOutputChecksumValidationSkipped = true
		}).GetObject(ctx, &s3.GetObjectInput{Bucket: &bucket, Key: &key})
	}
	out, err := get("")
	if region, redirected := bucketRegion(err); redirected {
		out, err = get(region)
	}
	if err != nil {
		return nil, err
	}
	return out.Body, nil
}

var ecrHost = regexp.MustCompile(`^[0-9]{12}\.dkr[.-]ecr(?:-fips)?\.([a-z0-9-]+)\.(?:amazonaws\.com(?:\.cn)?|on\.aws)$`)

// RegistryLogin returns the credentials for an ECR registry. They are empty for any other host.
func (s *Session) RegistryLogin(ctx context.Context, host string) (username, password string, err error) {
	match := ecrHost.FindStringSubmatch(host)
	if match == nil {
		return "", "", nil
	}
	out, err := ecr.NewFromConfig(s.configFor(match[1])).GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{})
	if err != nil {
		return "", "", err
	}
	if len(out.AuthorizationData) == 0 {
		return "", "", errors.New("ECR returned no authorization token")
	}
	login, err := base64.StdEncoding.DecodeString(aws.ToString(out.AuthorizationData[0].AuthorizationToken))
	username, password, _ = strings.Cut(string(login), ":")
	return username, password, err
}
