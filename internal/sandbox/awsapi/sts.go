package awsapi

import (
	"cmp"
	"encoding/xml"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/iam"
)

var sessionPattern = regexp.MustCompile(`^[\w+=,.@-]{2,64}$`)

// STS serves identities from the directory that also verifies signatures. moto's identities could not be verified.
type STS struct {
	Directory *iam.Directory
}

// Route implements Service.
func (s STS) Route(call *Call) func() (Reply, error) {
	form := call.Form()
	call.Operation = form.Get("Action")
	call.Resource = form.Get("RoleArn")
	return func() (Reply, error) {
		switch call.Operation {
		case "GetCallerIdentity":
			return XML(callerIdentity{
				ARN: call.Caller.CallerARN(), UserID: call.Caller.UserID, Account: call.Caller.Account,
			})
		case "AssumeRole":
			return s.assumeRole(call.Caller, form)
		}
		return Reply{}, Errorf(http.StatusBadRequest, "InvalidAction",
			"The sandbox does not implement the STS operation %q", call.Operation)
	}
}

type callerIdentity struct {
	XMLName xml.Name `xml:"https://sts.amazonaws.com/doc/2011-06-15/ GetCallerIdentityResponse"`
	ARN     string   `xml:"GetCallerIdentityResult>Arn"`
	UserID  string   `xml:"GetCallerIdentityResult>UserId"`
	Account string   `xml:"GetCallerIdentityResult>Account"`
}

type assumedRole struct {
	XMLName xml.Name  `xml:"https://sts.amazonaws.com/doc/2011-06-15/ AssumeRoleResponse"`
	ARN     string    `xml:"AssumeRoleResult>AssumedRoleUser>Arn"`
	UserID  string    `xml:"AssumeRoleResult>AssumedRoleUser>AssumedRoleId"`
	Key     string    `xml:"AssumeRoleResult>Credentials>AccessKeyId"`
	Secret  string    `xml:"AssumeRoleResult>Credentials>SecretAccessKey"`
	Token   string    `xml:"AssumeRoleResult>Credentials>SessionToken"`
	Expires time.Time `xml:"AssumeRoleResult>Credentials>Expiration"`
}

func (s STS) assumeRole(caller iam.Identity, form url.Values) (Reply, error) {
	role, ok := iam.ParsePrincipal(form.Get("RoleArn"))
	session := form.Get("RoleSessionName")
	seconds, err := strconv.Atoi(cmp.Or(form.Get("DurationSeconds"), "3600"))
	switch {
	case !ok || !role.IsRole:
		return Reply{}, Errorf(http.StatusBadRequest, "ValidationError", "%s is invalid", form.Get("RoleArn"))
	case !sessionPattern.MatchString(session):
		return Reply{}, Errorf(http.StatusBadRequest, "ValidationError",
			"Value '%s' at 'roleSessionName' failed to satisfy constraint: %s", session, sessionPattern)
	case err != nil || seconds < 900 || seconds > 43200:
		return Reply{}, Errorf(http.StatusBadRequest, "ValidationError",
			"Value at 'durationSeconds' must be between 900 and 43200")
	}
	settings := s.Directory.RoleSettings(role.ARN)
	lifetime := time.Duration(seconds) * time.Second
	if settings.ExternalID != "" && settings.ExternalID != form.Get("ExternalId") {
		// Like STS, it does not say that the external ID is the reason.
		return Reply{}, Errorf(http.StatusForbidden, "AccessDenied",
			"User: %s is not authorized to perform: sts:AssumeRole on resource: %s", caller.CallerARN(), role.ARN)
	}
	id := s.Directory.Assume(role, session, min(lifetime, cmp.Or(settings.Lifetime, lifetime)))
	return XML(assumedRole{
		ARN: id.CallerARN(), UserID: id.UserID,
		Key: id.AccessKeyID, Secret: id.SecretAccessKey, Token: id.SessionToken,
		Expires: id.Expires.UTC().Truncate(time.Second),
	})
}
