package awsapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
)

const ec2Version = "2016-11-15"

var (
	readOperation = regexp.MustCompile(`^(Describe|List|Get|BatchGet|Lookup|Search|Simulate|GET |HEAD )`)
	errorCode     = regexp.MustCompile(`<Code>([^<]+)</Code>|"__type": *"(?:[^"#]*#)?([^"]+)"`)
	errorMessage  = regexp.MustCompile(`<Message>([^<]*)</Message>`)
)

// Moto forwards calls to a moto server.
type Moto struct {
	// Addr is its host and port.
	Addr string
}

// Route implements Service.
func (m Moto) Route(call *Call) func() (Reply, error) {
	if call.Service == "monitoring" {
		call.Service = "cloudwatch" // IAM's name for it, which differs from its signing name.
		if usesCBOR(call) {
			return m.routeCloudWatch(call)
		}
	}
	r := call.HTTP
	switch target := r.Header.Get("X-Amz-Target"); {
	case target != "":
		call.Operation = target[strings.LastIndexByte(target, '.')+1:]
	case usesQueryProtocol(call):
		call.Operation = call.Form().Get("Action")
	default:
		call.Operation = r.Method + " " + r.URL.Path
	}
	call.Write = !readOperation.MatchString(call.Operation)
	return func() (Reply, error) {
		if err := m.check(call); err != nil {
			return Reply{}, err
		}
		req, err := http.NewRequestWithContext(r.Context(), r.Method, "http://"+m.Addr+r.URL.RequestURI(),
			bytes.NewReader(call.Body))
		if err != nil {
			return Reply{}, err
		}
		req.Header, req.Host = r.Header.Clone(), r.Host
		return m.send(req, call.Caller.Account)
	}
}

// check rejects the calls that AWS rejects but moto would execute.
func (m Moto) check(call *Call) error {
	switch {
	case call.Service == "ec2" && call.Operation == "DeleteSecurityGroup":
		return m.CheckSecurityGroupUnused(call.HTTP.Context(), call.Scope(), call.Form().Get("GroupId"))
	case call.Service == "elasticloadbalancing" && call.Operation == "DeleteLoadBalancer":
		return m.checkBalancerUnprotected(call)
	}
	return nil
}

// EC2 makes a call on the sandbox's own behalf and decodes its XML into out.
func (m Moto) EC2(ctx context.Context, scope Scope, form url.Values, out any) error {
	form.Set("Version", ec2Version)
	return m.Query(ctx, scope, "ec2", form, out)
}

// SendEC2 makes a call and returns moto's raw reply, even if it is an error.
func (m Moto) SendEC2(ctx context.Context, scope Scope, form url.Values) (Reply, error) {
	form.Set("Version", ec2Version)
	return m.post(ctx, scope, "ec2", form)
}

// Query calls any service that uses the query protocol, and decodes its XML into out. The form must set the API
// version.
func (m Moto) Query(ctx context.Context, scope Scope, service string, form url.Values, out any) error {
	reply, err := m.post(ctx, scope, service, form)
	if err = cmp.Or(err, reply.Err()); err != nil {
		return err
	}
	return xml.Unmarshal(reply.Body, out)
}

func (m Moto) post(ctx context.Context, scope Scope, service string, form url.Values) (Reply, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+m.Addr+"/", strings.NewReader(form.Encode()))
	if err != nil {
		return Reply{}, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// moto takes the service and region from the scope, and checks no signature.
	req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=sandbox/20260101/"+scope.Region+"/"+service+
		"/aws4_request, SignedHeaders=host, Signature=0")
	return m.send(req, scope.Account)
}

// Err returns the error in a reply from moto, or nil if the call succeeded.
func (r Reply) Err() error {
	if r.Status == http.StatusOK {
		return nil
	}
	failure := &Error{Status: r.Status, Code: r.ErrorCode}
	if match := errorMessage.FindSubmatch(r.Body); match != nil {
		failure.Message = string(match[1])
	}
	return failure
}

func (m Moto) send(req *http.Request, account string) (Reply, error) {
	resp, err := accountClient(account).Do(req)
	if err != nil {
		return Reply{}, fmt.Errorf("call moto: %w", err)
	}
	defer func() { _ = resp.Body.Close() }()
	reply := Reply{Status: resp.StatusCode, Header: resp.Header}
	if reply.Body, err = io.ReadAll(resp.Body); err != nil {
		return Reply{}, fmt.Errorf("call moto: %w", err)
	}
	if reply.Status >= http.StatusBadRequest {
		if match := errorCode.FindSubmatch(reply.Body); match != nil {
			reply.ErrorCode = string(match[1]) + string(match[2])
		}
	}
	return reply, nil
}

// Config returns the configuration for SDK clients that call moto on the sandbox's own behalf. It reads nothing from
// the environment.
func (m Moto) Config(account, region string) aws.Config {
	return aws.Config{
		Region: region, BaseEndpoint: new("http://" + m.Addr), HTTPClient: accountClient(account),
		Credentials: credentials.NewStaticCredentialsProvider("sandbox", "sandbox", ""),
		Retryer:     func() aws.Retryer { return aws.NopRetryer{} },
	}
}

// accountClient is an HTTP client that sends requests to one of moto's accounts.
type accountClient string

func (account accountClient) Do(req *http.Request) (*http.Response, error) {
	req.Header.Set("X-Moto-Account-Id", string(account))
	// An http.Client would follow redirects, possibly to another host.
	return http.DefaultTransport.RoundTrip(req)
}
