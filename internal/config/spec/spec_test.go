package spec_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestEveryTimeoutHasItsJSONNameADefaultAndAnOverride(t *testing.T) {
	for field := range reflect.TypeFor[api.Timeouts]().Fields() {
		resolve := func(given api.Timeouts) spec.Timeout {
			return reflect.ValueOf(spec.TimeoutsOf(given)).FieldByName(field.Name).Interface().(spec.Timeout)
		}
		var given api.Timeouts
		require.Positive(t, resolve(given).Limit, field.Name)

		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		require.NoError(t, json.Unmarshal([]byte(`{"`+name+`": "7s"}`), &given))
		require.Equal(t, spec.Timeout{Name: name, Limit: api.Duration(7 * time.Second)}, resolve(given))
	}
}

func TestSteadyOfZeroIsNotTheDefault(t *testing.T) {
	require.Equal(t, spec.DefaultSteady, spec.SteadyOrDefault(nil))
	require.Zero(t, spec.SteadyOrDefault(new(api.Duration)))
}

func TestUnpackReturnsExactlyWhatWasPacked(t *testing.T) {
	// gzip cannot see a repeat that is more than 32 KiB away.
	block := make([]byte, 40<<10)
	_, err := rand.NewChaCha8([32]byte{}).Read(block)
	require.NoError(t, err)
	for _, plain := range [][]byte{[]byte("kind: Namespace"), bytes.Repeat(block, 3)} {
		var gzipped bytes.Buffer
		zip := gzip.NewWriter(&gzipped)
		_, err := zip.Write(plain)
		require.NoError(t, err)
		require.NoError(t, zip.Close())

		packed := spec.Pack(gzipped.Bytes())
		unpacked, err := spec.Unpack(packed)
		require.NoError(t, err)
		require.True(t, bytes.Equal(gzipped.Bytes(), unpacked))
		require.Less(t, len(packed), 2*len(block))
	}
}

func TestUnpackRefusesDamagedContent(t *testing.T) {
	for _, packed := range []string{"not base64!", base64.StdEncoding.EncodeToString([]byte("\x28\xb5\x2f\xfdcut"))} {
		_, err := spec.Unpack(api.PackedFiles(packed))
		require.Error(t, err, packed)
	}
}

func TestMemberAddsToTheFleetsOptionsWithoutChangingThem(t *testing.T) {
	var fleet api.Fleet
	fleet.Upgrade.Waive = append(make([]string, 0, 4), "pdb:shared")
	fleet.Upgrade.Addons = map[string]api.AddonChoice{"coredns": {Skip: true}}
	first := spec.MemberOptions(fleet, api.Member{Waive: []string{"pdb:first"}})
	spec.MemberOptions(fleet, api.Member{Waive: []string{"pdb:second"}})
	require.Equal(t, []string{"pdb:shared", "pdb:first"}, first.Waive)
	require.Empty(t, first.Addons, "the fleet's go in the rollout")
}

func TestItemsAreListedWithTheirPlaceInTheFile(t *testing.T) {
	file := api.Cluster{
		Releases:  []api.Release{{Item: api.Item{Name: "r"}}},
		Patches:   []api.Patch{{Item: api.Item{Name: "p"}}},
		Manifests: []api.Manifest{{Item: api.Item{Name: "a"}}, {Item: api.Item{Name: "b"}}},
	}
	var listed []string
	for _, item := range spec.Items(file) {
		listed = append(listed, item.Path+" "+item.Item().Name)
	}
	require.Equal(t, []string{"manifests[0] a", "manifests[1] b", "patches[0] p", "releases[0] r"}, listed)
}

func TestAddonConfigurationIsAnObjectOrText(t *testing.T) {
	for given, want := range map[string]string{`{"a":1}`: `{"a":1}`, `"a: 1"`: "a: 1", `null`: "", ``: ""} {
		settings := api.AddonSettings{ConfigurationValues: json.RawMessage(given)}
		require.Equal(t, want, spec.AddonConfiguration(settings))
		require.Equal(t, want != "", spec.HasAddonSettings(settings), given)
	}
}

func TestMappingLosesARolesPathAndKeepsAUsers(t *testing.T) {
	const iam = "arn:aws:iam::123456789012:"
	require.Equal(t, iam+"role/admin", spec.MappingARN(api.AwsAuthMapping{RoleARN: iam + "role/sso/team/admin"}))
	require.Equal(t, iam+"user/team/ann", spec.MappingARN(api.AwsAuthMapping{UserARN: iam + "user/team/ann"}))
}

func TestTagsOfAWSAndEksflowAreReserved(t *testing.T) {
	for key, want := range map[string]bool{"AWS:a": true, "eksflow.io/owned": true, "awsome": false, "eksflow": false} {
		require.Equal(t, want, spec.IsReservedTag(key), key)
	}
}
