package aws_test

import (
	"encoding/json"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// These tests fill every field of a file type by reflection, and check that each one crosses the SDK, in both
// directions. File types use the field names of the EKS API, so their JSON is compared with the JSON on the wire.
// A new field that no conversion carries therefore fails a test.

// filled returns a T in which every field has a non-zero value.
func filled[T any]() T {
	var value T
	fill(reflect.ValueOf(&value).Elem(), "value")
	return value
}

func fill(value reflect.Value, name string) {
	switch kind := value.Kind(); {
	case value.Type() == reflect.TypeFor[json.RawMessage]():
		value.SetBytes([]byte(`"key: value"`))
	case kind == reflect.Struct:
		for i := range value.NumField() {
			fill(value.Field(i), value.Type().Field(i).Name)
		}
	case kind == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem(), name)
	case kind == reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fill(value.Index(0), name)
	case kind == reflect.Map:
		value.Set(reflect.ValueOf(map[string]string{"key": name}))
	case kind == reflect.Bool:
		value.SetBool(true)
	case value.CanInt():
		value.SetInt(int64(len(name)))
	default:
		value.SetString(name)
	}
}

func toJSON(t *testing.T, value any) string {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}

// leaves returns each scalar of a JSON document by its path.
func leaves(t *testing.T, document string) map[string]string {
	found := map[string]string{}
	var walk func(string, any)
	walk = func(at string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, child := range value {
				walk(path.Join(at, key), child)
			}
		case []any:
			for i, child := range value {
				walk(path.Join(at, strconv.Itoa(i)), child)
			}
		default:
			found[at] = fmt.Sprint(value)
		}
	}
	var decoded any
	require.NoError(t, json.Unmarshal([]byte(document), &decoded))
	walk("", decoded)
	return found
}

// requireFields checks that got has every field of want. moved gives the paths that differ in got, or "" for those
// that it omits on purpose.
func requireFields(t *testing.T, want any, got string, moved map[string]string) {
	t.Helper()
	gotLeaves := leaves(t, got)
	for at, value := range leaves(t, toJSON(t, want)) {
		for from, to := range moved {
			if rest, ok := strings.CutPrefix(at, from); ok && (rest == "" || rest[0] == '/') {
				at = to + rest
				break
			}
		}
		if at != "" && at[0] != '/' {
			require.Equal(t, value, gotLeaves[at], "field %s", at)
		}
	}
}

func TestEveryFileFieldReachesEKS(t *testing.T) {
	server := awstest.New(t)
	s := server.Session()
	ctx := awstest.WriteContext(t, guard.Approval{})
	token := new("token")
	settings := filled[api.ClusterSettings]()
	unencrypted := settings
	unencrypted.EncryptionConfig = nil
	group := filled[api.NodeGroup]()
	addon := filled[api.Addon]()
	profile := filled[api.FargateProfile]()
	entry := filled[api.AccessEntry]()
	identity := filled[api.PodIdentity]()
	for _, test := range []struct {
		call  string
		want  any
		moved map[string]string
		send  func() error
	}{
		{"/clusters", plan.CreateClusterIntent{Version: api.MinorOf("1.33"), ClusterSettings: settings}, nil,
			func() error {
				return s.CreateCluster(ctx, "c", api.MinorOf("1.33"), settings, token)
			}},
		{
			"/clusters/c/update-config", unencrypted,
			map[string]string{
				"roleArn": "", "tags": "", "bootstrapSelfManagedAddons": "",
				"accessConfig/bootstrapClusterCreatorAdminPermissions": "",
			},
			func() error { return errorOf(s.UpdateClusterSettings(ctx, "c", unencrypted, token)) },
		},
		{"/clusters/c/encryption-config/associate", api.ClusterSettings{EncryptionConfig: settings.EncryptionConfig},
			nil, func() error {
				return errorOf(s.UpdateClusterSettings(ctx, "c", settings, token))
			}},
		{"/clusters/c/node-groups", group, map[string]string{"name": "nodegroupName", "version": "", "maxSurge": ""},
			func() error { return s.CreateNodeGroup(ctx, "c", group, token) }},
		{"/clusters/c/node-groups/g/update-config", group.NodeConfig,
			map[string]string{"labels/key": "labels/addOrUpdateLabels/key", "taints/0": "taints/addOrUpdateTaints/0"},
			func() error {
				return errorOf(s.UpdateNodeGroupConfig(ctx, "c", "g", api.NodeConfig{}, group.NodeConfig, token))
			}},
		{"/clusters/c/addons", addon, map[string]string{"name": "addonName", "version": "addonVersion"}, func() error {
			return s.CreateAddon(ctx, "c", addon, token)
		}},
		{"/clusters/c/addons/a/update", addon.AddonSettings, nil, func() error {
			return errorOf(s.UpdateAddon(ctx, "c", &ekstypes.Addon{AddonName: new("a")}, "v1",
				addon.AddonSettings, token))
		}},
		{"/clusters/c/fargate-profiles", profile, map[string]string{"name": "fargateProfileName"}, func() error {
			return s.CreateFargateProfile(ctx, "c", profile, token)
		}},
		{"/clusters/c/access-entries", entry, map[string]string{"accessPolicies": ""}, func() error {
			return s.CreateAccessEntry(ctx, "c", entry, token)
		}},
		{"/clusters/c/access-entries/PrincipalARN", entry,
			map[string]string{"accessPolicies": "", "principalArn": "", "type": ""}, func() error {
				return s.UpdateAccessEntry(ctx, "c", entry, token)
			}},
		{"/clusters/c/access-entries/p/access-policies", entry.AccessPolicies[0], nil, func() error {
			return s.AssociateAccessPolicy(ctx, "c", "p", entry.AccessPolicies[0])
		}},
		{"/clusters/c/pod-identity-associations", identity, nil, func() error {
			return s.CreatePodIdentity(ctx, "c", identity, token)
		}},
		{"/clusters/c/pod-identity-associations/i", identity, map[string]string{"namespace": "", "serviceAccount": ""},
			func() error {
				return s.UpdatePodIdentity(ctx, "c", "i", identity, token)
			}},
	} {
		t.Run(test.call, func(t *testing.T) {
			server.Respond("POST "+test.call, "{}")
			require.NoError(t, test.send())
			requireFields(t, test.want, server.Requests("POST " + test.call)[0].Body, test.moved)
		})
	}
	require.Equal(t, "true", leaves(t, server.Requests("POST /clusters")[0].Body)["tags/"+spec.OwnedTag])
}

// requireObserved serves a filled Spec as EKS's description, and checks that observing it gives each field back. extra
// adds the fields that the API names differently.
func requireObserved[Spec, Described any](t *testing.T, server *awstest.Server, call, wrapper, extra string,
	omitted map[string]string,
	describe func() (*Described, error), convert func(Described) plan.Observed[Spec],
) plan.Observed[Spec] {
	t.Helper()
	want := filled[Spec]()
	if addon, ok := any(&want).(*api.Addon); ok {
		addon.PodIdentityAssociations = nil // EKS describes them apart from the add-on.
	}
	server.Respond(call,
		fmt.Sprintf(`{%q:{%s"status":"ACTIVE","createdAt":2000,"health":{"issues":[{"code":"C","message":"m"}]},%s}`,
			wrapper, extra, toJSON(t, want)[1:]))
	described, err := describe()
	require.NoError(t, err)
	observed := convert(*described)
	requireFields(t, want, toJSON(t, observed.Spec), omitted)
	require.Equal(t, int64(2000), observed.CreatedAt.Unix())
	return observed
}

func TestEveryFileFieldIsObservedFromEKS(t *testing.T) {
	server := awstest.New(t)
	s := server.Session()
	ctx := t.Context()
	createOnly := map[string]string{
		"bootstrapSelfManagedAddons": "", "accessConfig/bootstrapClusterCreatorAdminPermissions": "",
	}
	cluster := requireObserved(t, server, "GET /clusters/c", "cluster", "", createOnly,
		func() (*ekstypes.Cluster, error) { return s.Cluster(ctx, "c") }, observe.ClusterOf)
	group := requireObserved(t, server, "GET /clusters/c/node-groups/g", "nodegroup", `"nodegroupName":"Name",`,
		map[string]string{"maxSurge": ""},
		func() (*ekstypes.Nodegroup, error) { return s.NodeGroup(ctx, "c", "g") }, observe.NodeGroupOf)
	profile := requireObserved(t, server, "GET /clusters/c/fargate-profiles/p", "fargateProfile",
		`"fargateProfileName":"Name",`, nil,
		func() (*ekstypes.FargateProfile, error) { return s.FargateProfile(ctx, "c", "p") }, observe.FargateProfileOf)
	addon := requireObserved(t, server, "GET /clusters/c/addons/a", "addon",
		`"addonName":"Name","addonVersion":"Version","podIdentityAssociations":["arn"],`,
		map[string]string{"resolveConflicts": ""},
		func() (*ekstypes.Addon, error) { return s.Addon(ctx, "c", "a") }, observe.AddonOf)
	require.Equal(t, []string{"ACTIVE", "ACTIVE", "ACTIVE", "ACTIVE"}, []string{
		cluster.Status, group.Status, profile.Status, addon.Status,
	})
	require.Equal(t, []string{"C: m", "C: m", "C: m", "C: m"},
		slices.Concat(cluster.Issues, group.Issues, profile.Issues, addon.Issues))
	require.Equal(t, map[string]string{"key": "Tags"}, group.Tags)

	server.Respond("GET /clusters/c/access-entries/p/access-policies",
		`{"associatedAccessPolicies":`+toJSON(t, filled[api.AccessEntry]().AccessPolicies)+"}")
	requireObserved(t, server, "GET /clusters/c/access-entries/p", "accessEntry", "", nil,
		func() (*aws.AccessEntry, error) { return s.AccessEntry(ctx, "c", "p") }, observe.AccessEntryOf)

	server.Respond("GET /clusters/c/pod-identity-associations", `{"associations":[{"associationId":"i"}]}`)
	requireObserved(t, server, "GET /clusters/c/pod-identity-associations/i", "association", "", nil,
		func() (*ekstypes.PodIdentityAssociation, error) {
			found, err := s.PodIdentities(ctx, eks.ListPodIdentityAssociationsInput{ClusterName: new("c")})
			require.Len(t, found, 1)
			return &found[0], err
		}, observe.PodIdentityOf)
}

func TestHopLimitVersionKeepsTheOtherMetadataOptions(t *testing.T) {
	server := awstest.New(t)
	server.Respond("DescribeLaunchTemplateVersions",
		"<launchTemplateVersionSet><item><launchTemplateData/></item></launchTemplateVersionSet>")
	server.Respond("CreateLaunchTemplateVersion",
		"<launchTemplateVersion><versionNumber>2</versionNumber></launchTemplateVersion>")
	source := aws.LaunchTemplate{ID: "nodes", Version: "1"}
	var options []string
	for field, value := range reflect.ValueOf(&source.Metadata).Elem().Fields() {
		if value.Kind() == reflect.String && field.Name != "State" {
			value.SetString(field.Name)
			options = append(options, field.Name)
		}
	}
	_, err := server.Session().EnsureHopLimitVersion(awstest.WriteContext(t, guard.Approval{}), source, 2, nil)
	require.NoError(t, err)
	sent := server.Requests("CreateLaunchTemplateVersion")[0].Form
	require.Equal(t, "2", sent.Get("LaunchTemplateData.MetadataOptions.HttpPutResponseHopLimit"))
	for _, option := range options {
		require.Equal(t, option, sent.Get("LaunchTemplateData.MetadataOptions."+option))
	}
}
