package plan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
)

// Trusted is an AWS service that may assume a role. It is also the Sid of the statement that says so.
type Trusted string

// The services.
const (
	TrustsEKS Trusted = "Cluster"
	// TrustsAutoMode is TrustsEKS with session tags.
	TrustsAutoMode Trusted = "AutoModeCluster"
	TrustsEC2      Trusted = "Nodes"
	TrustsFargate  Trusted = "Fargate"
	TrustsPods     Trusted = "PodIdentity"
)

// Trust says who may assume a role. Both lists are sorted.
type Trust struct {
	Services []Trusted `json:"services,omitempty"`
	// ServiceAccounts assume it through IRSA. Each is NAMESPACE/NAME, and may have wildcards.
	ServiceAccounts []string `json:"serviceAccounts,omitempty"`
}

// With returns the trust of both.
func (t Trust) With(other Trust) Trust {
	return Trust{
		Services:        SortedUnique(slices.Concat(t.Services, other.Services)),
		ServiceAccounts: SortedUnique(slices.Concat(t.ServiceAccounts, other.ServiceAccounts)),
	}
}

// String lists the services and the service accounts.
func (t Trust) String() string {
	var all []string
	for _, service := range t.Services {
		all = append(all, string(service))
	}
	return strings.Join(append(all, t.ServiceAccounts...), ", ")
}

// oneOrMany is a list in a policy. IAM gives a list of one back as a string, and a longer one in any order.
type oneOrMany []string

func (l *oneOrMany) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	err := json.Unmarshal(data, (*[]string)(l))
	slices.Sort(*l)
	return err
}

type conditions = map[string]map[string]oneOrMany

type trustStatement struct {
	Sid, Effect string
	Principal   map[string]oneOrMany
	Action      oneOrMany
	Condition   conditions `json:",omitempty"`
}

type trustPolicy struct {
	Version   string
	Statement []trustStatement
}

const (
	irsaSid       = "IRSA"
	subjectPrefix = "system:serviceaccount:"
)

// Document returns the trust policy for one cluster. issuer is its OIDC issuer, without the scheme.
func (t Trust) Document(clusterARN, issuer string) string {
	return string(MustEncode(t.policy(clusterARN, issuer)))
}

func (t Trust) policy(clusterARN, issuer string) trustPolicy {
	policy := trustPolicy{Version: "2012-10-17"}
	for _, service := range t.Services {
		policy.Statement = append(policy.Statement, serviceStatement(service, clusterARN))
	}
	if len(t.ServiceAccounts) == 0 {
		return policy
	}
	var subjects []string
	for _, account := range t.ServiceAccounts {
		subjects = append(subjects, subjectPrefix+strings.Replace(account, "/", ":", 1))
	}
	condition := conditions{"StringEquals": {issuer + ":aud": {"sts.amazonaws.com"}}}
	if strings.Contains(strings.Join(subjects, ""), "*") {
		condition["StringLike"] = map[string]oneOrMany{issuer + ":sub": SortedUnique(subjects)}
	} else {
		condition["StringEquals"][issuer+":sub"] = SortedUnique(subjects)
	}
	policy.Statement = append(policy.Statement, trustStatement{
		Sid: irsaSid, Effect: "Allow", Principal: map[string]oneOrMany{"Federated": {ProviderARN(clusterARN, issuer)}},
		Action: oneOrMany{"sts:AssumeRoleWithWebIdentity"}, Condition: condition,
	})
	return policy
}

// ec2Principals has EC2's service principal in the partitions where it differs.
var ec2Principals = map[string]string{
	"aws-cn": "ec2.amazonaws.com.cn", "aws-iso": "ec2.c2s.ic.gov", "aws-iso-b": "ec2.sc2s.sgov.gov",
}

// serviceStatement trusts a service for this cluster alone. Only EC2 does not say on whose behalf it calls.
func serviceStatement(service Trusted, clusterARN string) trustStatement {
	s := trustStatement{Sid: string(service), Effect: "Allow", Action: oneOrMany{"sts:AssumeRole"}}
	if service == TrustsAutoMode || service == TrustsPods {
		s.Action = append(s.Action, "sts:TagSession")
	}
	var principal string
	switch service {
	case TrustsEKS, TrustsAutoMode:
		principal = "eks.amazonaws.com"
		s.Condition = conditions{"ArnLike": {"aws:SourceArn": {clusterARN}}}
	case TrustsEC2:
		cluster, _ := arn.Parse(clusterARN) // It comes from AWS.
		if principal = ec2Principals[cluster.Partition]; principal == "" {
			principal = "ec2.amazonaws.com"
		}
	case TrustsFargate:
		principal = "eks-fargate-pods.amazonaws.com"
		profiles := strings.Replace(clusterARN, ":cluster/", ":fargateprofile/", 1) + "/*"
		s.Condition = conditions{"ArnLike": {"aws:SourceArn": {profiles}}}
	case TrustsPods:
		principal = "pods.eks.amazonaws.com"
		s.Condition = conditions{"StringEquals": {"aws:RequestTag/eks-cluster-arn": {clusterARN}}}
	}
	s.Principal = map[string]oneOrMany{"Service": {principal}}
	return s
}

// ProviderARN returns the ARN of the OIDC provider for an issuer, in a cluster's account.
func ProviderARN(clusterARN, issuer string) string {
	cluster, _ := arn.Parse(clusterARN) // It comes from AWS.
	return fmt.Sprintf("arn:%s:iam::%s:oidc-provider/%s", cluster.Partition, cluster.AccountID, issuer)
}

// ParseTrust reads a trust policy back. own is false unless it is exactly what Document returns for the result.
func ParseTrust(document, clusterARN string) (t Trust, issuer string, own bool) {
	var policy trustPolicy
	decoder := json.NewDecoder(strings.NewReader(document))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&policy) != nil {
		return t, "", false
	}
	for _, s := range policy.Statement {
		switch service := Trusted(s.Sid); service {
		case TrustsEKS, TrustsAutoMode, TrustsEC2, TrustsFargate, TrustsPods:
			t.Services = append(t.Services, service)
		case irsaSid:
			_, issuer, _ = strings.Cut(strings.Join(s.Principal["Federated"], " "), ":oidc-provider/")
			key := issuer + ":sub"
			for _, subject := range slices.Concat(s.Condition["StringEquals"][key], s.Condition["StringLike"][key]) {
				account := strings.Replace(strings.TrimPrefix(subject, subjectPrefix), ":", "/", 1)
				t.ServiceAccounts = append(t.ServiceAccounts, account)
			}
		}
	}
	t = t.With(Trust{})
	return t, issuer, reflect.DeepEqual(policy, t.policy(clusterARN, issuer))
}
