package awsapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/http"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/eksflow/eksflow/internal/sandbox/iam"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// Error is an error as AWS reports it.
type Error struct {
	Status  int
	Code    string
	Message string
}

// Errorf returns an Error with a formatted message.
func Errorf(status int, code, format string, args ...any) *Error {
	return &Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

// usesQueryProtocol reports whether the call uses the protocol of STS, EC2 and IAM: a form request and an XML
// response.
func usesQueryProtocol(call *Call) bool {
	return strings.HasPrefix(call.HTTP.Header.Get("Content-Type"), "application/x-www-form-urlencoded") ||
		call.HTTP.URL.Query().Has("Action")
}

// reply encodes the error in the protocol of the call.
func (e *Error) reply(call *Call) Reply {
	reply := Reply{Status: e.Status, ErrorCode: e.Code, Header: http.Header{"Content-Type": {"text/xml"}}}
	detail := fmt.Sprintf("<Error><Code>%s</Code><Message>%s</Message></Error>", html.EscapeString(e.Code),
		html.EscapeString(e.Message))
	switch {
	case call.Service == "s3":
		reply.Body = []byte(detail)
	case call.Service == "ec2":
		reply.Body = []byte("<Response><Errors>" + detail + "</Errors></Response>")
	case usesCBOR(call):
		reply.Header = cborHeader()
		reply.Body, _ = cbor.Marshal(map[string]string{"__type": e.Code, "message": e.Message}) // strings always encode
	case usesQueryProtocol(call):
		reply.Body = []byte("<ErrorResponse>" + detail + "</ErrorResponse>")
	default:
		reply.Header = http.Header{"Content-Type": {"application/json"}, "X-Amzn-Errortype": {e.Code}}
		reply.Body, _ = json.Marshal(map[string]string{"__type": e.Code, "message": e.Message}) // strings always encode
	}
	return reply
}

// authenticationError returns AWS's error for a failed authentication, which depends on the protocol.
func authenticationError(call *Call, err error) *Error {
	refuse := func(queryCode, jsonCode, message string) *Error {
		if usesQueryProtocol(call) {
			return &Error{http.StatusForbidden, queryCode, message}
		}
		return &Error{http.StatusForbidden, jsonCode, message}
	}
	switch {
	case call.Service == "ec2":
		return &Error{
			http.StatusUnauthorized, "AuthFailure", "AWS was not able to validate the provided access credentials",
		}
	case errors.Is(err, iam.ErrUnsigned):
		return refuse("MissingAuthenticationToken", "MissingAuthenticationTokenException",
			"Missing Authentication Token")
	case errors.Is(err, iam.ErrUnknownKey):
		return refuse("InvalidClientTokenId", "UnrecognizedClientException",
			"The security token included in the request is invalid.")
	case errors.Is(err, iam.ErrExpiredKey):
		return refuse("ExpiredToken", "ExpiredTokenException", "The security token included in the request is expired")
	case errors.Is(err, iam.ErrSignatureExpired):
		return refuse("SignatureDoesNotMatch", "InvalidSignatureException", "Signature expired")
	}
	return refuse("SignatureDoesNotMatch", "InvalidSignatureException",
		"The request signature we calculated does not match the signature you provided. "+
			"Check your AWS Secret Access Key and signing method.")
}

var commonErrors = []Error{
	{Status: 400, Code: "InvalidParameterException"},
	{Status: 403, Code: "AccessDeniedException"},
	{Status: 404, Code: "ResourceNotFoundException"},
	{Status: 409, Code: "ResourceInUseException"},
	{Status: 428, Code: "ResourcePropagationDelayException"},
	{Status: 429, Code: "ThrottlingException"},
	{Status: 500, Code: "ServerException"},
	{Status: 503, Code: "ServiceUnavailableException"},
}

// injectedError returns a fault's error. A status implies its usual code, and a code its usual status.
func injectedError(f scenario.Fault) *Error {
	base := Error{Status: http.StatusBadRequest}
	if f.Code == "" {
		base = Error{Status: http.StatusInternalServerError, Code: "ServerException"}
	}
	for _, usual := range commonErrors {
		if usual.Status == f.Status || usual.Code == f.Code {
			base = usual
		}
	}
	return &Error{
		cmp.Or(f.Status, base.Status), cmp.Or(f.Code, base.Code), cmp.Or(f.Message, "injected by the sandbox"),
	}
}
