package e2e_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// needsNoPolicy is the one call that IAM allows to everybody.
const needsNoPolicy = "sts:GetCallerIdentity"

// indirectActions are checked by AWS on behalf of another call, so no journal shows them.
var indirectActions = map[string]map[string]string{
	"assume": {"sts:TagSession": "a session of EKS Pod Identity hands its tags on to the role that it assumes"},
	"notify": {"kms:GenerateDataKey": "SNS encrypts a message as its publisher", "kms:Decrypt": "likewise"},
	"plan": {
		"ssm:GetParameters":          "EC2 resolves a launch template's image alias as the caller",
		"kms:Decrypt":                "a secret under the customer's own key",
		"ecr:BatchGetImage":          "a pull goes to the registry, not to the API",
		"ecr:GetDownloadUrlForLayer": "likewise",
		"aps:QueryMetrics":           "a query goes to the workspace, through Prometheus's client",
	},
	"upgrade": {
		"iam:PassRole":                 "an add-on's role, or a node's",
		"iam:GetRole":                  "CreateNodegroup checks the node role as the caller",
		"iam:ListAttachedRolePolicies": "likewise",
		"ec2:CreateFleet":              "LaunchInstances requires it of its caller",
		"ec2:RunInstances":             "whoever names a launch template must be allowed to launch it",
		"ec2:CreateTags":               "likewise, if the template has tags",
	},
	"apply": {
		"iam:PassRole":                 "every role in the file",
		"iam:GetRole":                  "EKS checks a role as the caller",
		"iam:ListAttachedRolePolicies": "likewise",
		"iam:CreateServiceLinkedRole":  "an account's first cluster, node group or Fargate profile",
		"ec2:CreateTags":               "CreateLaunchTemplate with tags",
		"kms:CreateGrant":              "the key in encryptionConfig",
		"kms:DescribeKey":              "likewise",
	},
	"create": {
		"iam:PassRole":                 "the roles that it creates",
		"iam:TagRole":                  "CreateRole with tags",
		"iam:TagOpenIDConnectProvider": "likewise",
		"ec2:CreateTags":               "every create has tags",
	},
}

// unitTestedActions are called only on AWS behaviour that the sandbox does not simulate. Each names its unit test.
var unitTestedActions = map[string]string{
	"ec2:DisassociateRouteTable": "TestARouteTableFirstLosesOnlyTheAssociationsThatThePlanNames",
}

// oneOrMany is how IAM writes a list.
type oneOrMany []string

func (l *oneOrMany) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]string)(l))
}

type iamStatement struct {
	Sid, Effect      string
	Action, Resource oneOrMany
	Condition        map[string]map[string]oneOrMany
}

type iamPolicy struct {
	Version   string
	Statement []iamStatement
}

func (p iamPolicy) actions() (actions []string) {
	for _, statement := range p.Statement {
		actions = append(actions, statement.Action...)
	}
	slices.Sort(actions)
	return slices.Compact(actions)
}

func (p iamPolicy) allows(action string) bool {
	return slices.ContainsFunc(p.Statement, func(s iamStatement) bool { return slices.Contains(s.Action, action) })
}

// iamPolicies returns the policies in deploy/iam, by file name without its extension.
func iamPolicies() (map[string]iamPolicy, error) {
	policies := map[string]iamPolicy{}
	files, err := filepath.Glob(filepath.Join(sandbox.root, "deploy/iam/*.json"))
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		var policy iamPolicy
		decoder := json.NewDecoder(strings.NewReader(string(data)))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&policy); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		policies[strings.TrimSuffix(filepath.Base(file), ".json")] = policy
	}
	return policies, err
}

// eksResourceTypes follow AWS's Service Authorization Reference. The first match counts.
var eksResourceTypes = []struct{ actions, resources string }{
	{"CreateCluster|ListClusters|DescribeAddonConfiguration|Versions$", "*"},
	{"DescribeUpdate|ListUpdates", "cluster nodegroup addon"},
	{"[Tt]agResource", ""}, // It is checked against whichever resource it names.
	{"AccessPolic", "access-entry"},
	{":Create|:List", "cluster"},
	{"AccessEntry", "access-entry"},
	{"Addon", "addon"},
	{"Capability", "capability"},
	{"FargateProfile", "fargateprofile"},
	{"Nodegroup", "nodegroup"},
	{"PodIdentity", "podidentityassociation"},
	{"", "cluster"},
}

func eksResourcesOf(action string) (arns []string) {
	i := slices.IndexFunc(eksResourceTypes, func(t struct{ actions, resources string }) bool {
		return regexp.MustCompile(t.actions).MatchString(action)
	})
	for kind := range strings.FieldsSeq(eksResourceTypes[i].resources) {
		switch kind {
		case "*":
			arns = append(arns, kind)
		case "cluster":
			arns = append(arns, "arn:*:eks:REGION:ACCOUNT:cluster/CLUSTER")
		default:
			arns = append(arns, "arn:*:eks:REGION:ACCOUNT:"+kind+"/CLUSTER/*")
		}
	}
	return arns
}

func TestPoliciesAreScopedAndDocumented(t *testing.T) {
	policies, err := iamPolicies()
	require.NoError(t, err)
	manual, err := os.ReadFile(filepath.Join(sandbox.root, "docs/permissions.md"))
	require.NoError(t, err)
	reads := regexp.MustCompile(`:(Describe|List|Get|BatchGet|Simulate)|^kms:Decrypt$|^aps:QueryMetrics$`)
	for name, policy := range policies {
		compact, err := json.Marshal(policy)
		require.NoError(t, err)
		assert.Less(t, len(compact), 5000,
			"%s: a managed policy holds 6,144 characters, and real names are longer", name)
		for _, s := range policy.Statement {
			assert.Equal(t, "Allow", s.Effect, s.Sid)
			if words := regexp.MustCompile(`^Optional[A-Z][A-Z0-9]*[a-z]+`).FindString(s.Sid); words != "" {
				assert.True(t, strings.Contains(string(manual), "`"+words),
					"docs/permissions.md does not explain %s", s.Sid)
			}
			for _, resource := range s.Resource {
				assert.Regexp(t, `^(\*$|arn:\*:)`, resource, "%s must work in every partition", s.Sid)
			}
			for _, action := range s.Action {
				assert.Regexp(t, `^[a-z0-9]+:[A-Za-z]+$`, action, "no wildcards")
				if strings.HasPrefix(action, "eks:") {
					assert.Subset(t, s.Resource, eksResourcesOf(action), "%s: the resources of %s", name, action)
				}
				if !reads.MatchString(action) {
					assert.True(t, name != "plan" || action == "eks:StartInsightsRefresh",
						"the plan policy has the write %s", action)
					assert.True(t, !slices.Contains(s.Resource, "*") || s.Condition != nil,
						"%s allows %s on everything", name, action)
				}
			}
		}
	}
}

func TestPoliciesHaveTheOperationsInTheCodeAndNoOthers(t *testing.T) {
	policies, err := iamPolicies()
	require.NoError(t, err)
	inCode := map[string]string{}
	require.NoError(t, filepath.WalkDir(sandbox.root, func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && file != sandbox.root &&
			(entry.Name() == "sandbox" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case strings.HasSuffix(file, ".go") && !strings.HasSuffix(file, "_test.go"):
			return addOperations(inCode, file)
		}
		return nil
	}))
	delete(inCode, needsNoPolicy)

	for action, file := range inCode {
		allowed := slices.ContainsFunc(slices.Collect(maps.Values(policies)), func(p iamPolicy) bool {
			return p.allows(action)
		})
		assert.True(t, allowed, "%s calls %s; add it to a policy in deploy/iam", file, action)
	}
	for name, policy := range policies {
		for _, action := range policy.actions() {
			assert.NotEmpty(t, inCode[action]+indirectActions[name][action],
				"nothing calls %s; remove it from deploy/iam/%s.json, or explain it in indirectActions", action, name)
		}
		for action := range indirectActions[name] {
			assert.True(t, policy.allows(action),
				"deploy/iam/%s.json lacks %s, which indirectActions lists", name, action)
		}
	}
}

// iamPrefixes are the services that IAM does not call by their package's name.
var iamPrefixes = map[string]string{
	"elasticloadbalancingv2": "elasticloadbalancing", "efs": "elasticfilesystem", "cloudwatchlogs": "logs",
}

// addOperations adds the AWS operations that a Go file calls. It finds them by their input types, which paginators
// also take.
func addOperations(actions map[string]string, file string) error {
	parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	services := map[string]string{}
	for _, imported := range parsed.Imports {
		if dir, name := path.Split(
			strings.Trim(imported.Path.Value, `"`)); dir == "github.com/aws/aws-sdk-go-v2/service/" {
			service := cmp.Or(iamPrefixes[name], name)
			if imported.Name != nil {
				name = imported.Name.Name
			}
			services[name] = service
		}
	}
	for node := range ast.Preorder(parsed) {
		selector, ok := node.(*ast.SelectorExpr)
		if !ok {
			continue
		}
		operation, isInput := strings.CutSuffix(selector.Sel.Name, "Input")
		if pkg, ok := selector.X.(*ast.Ident); ok && isInput && services[pkg.Name] != "" {
			actions[services[pkg.Name]+":"+operation] = file
		}
		if operation == "NewAssumeRoleProvider" {
			actions["sts:AssumeRole"] = file
		}
	}
	return nil
}
