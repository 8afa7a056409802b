package observe

import (
	"reflect"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan"
)

// filled returns a value in which every exported field, at every depth, is set.
func filled[T any]() (value T) {
	fill(reflect.ValueOf(&value).Elem())
	return value
}

func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString("1.34") // It must also parse as a version and as JSON.
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int32:
		v.SetInt(1)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("key"), reflect.Zero(v.Type().Elem()))
	case reflect.Struct:
		if at, isTime := v.Addr().Interface().(*time.Time); isTime {
			*at = time.Unix(1, 0)
			return
		}
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				fill(v.Field(i))
			}
		}
	default: // A file field of any other kind stays zero, and so fails the test.
	}
}

// zeroFields lists the paths of the exported fields that are not set.
func zeroFields(path string, v reflect.Value) (paths []string) {
	switch {
	case v.IsZero():
		return []string{path}
	case v.Kind() == reflect.Slice:
		return zeroFields(path, v.Index(0))
	case v.Kind() == reflect.Pointer:
		return zeroFields(path, v.Elem())
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if field := v.Type().Field(i); field.IsExported() {
				paths = append(paths, zeroFields(path+"."+field.Name, v.Field(i))...)
			}
		}
	}
	return paths
}

func TestEveryFileFieldIsReadFromEKS(t *testing.T) {
	for name, test := range map[string]struct {
		observed any
		// absent are the fields that EKS's description lacks, or that count only at creation.
		absent []string
	}{
		"cluster": {
			ClusterOf(filled[types.Cluster]()),
			[]string{".Spec.AccessConfig.BootstrapClusterCreatorAdminPermissions", ".Spec.BootstrapSelfManagedAddons"},
		},
		"node group":      {NodeGroupOf(filled[types.Nodegroup]()), []string{".Spec.MaxSurge"}},
		"Fargate profile": {FargateProfileOf(filled[types.FargateProfile]()), nil},
		"add-on": {AddonOf(filled[types.Addon]()), []string{
			".Spec.AddonSettings.ResolveConflicts", ".Spec.AddonSettings.PodIdentityAssociations",
		}},
		"access entry": {AccessEntryOf(filled[aws.AccessEntry]()), []string{".Status", ".Issues"}},
		"pod identity": {PodIdentityOf(filled[types.PodIdentityAssociation]()), []string{".Status", ".Issues"}},
	} {
		require.Equal(t, test.absent, zeroFields("", reflect.ValueOf(test.observed)), name)
	}
}

func TestReplacementGroupHasItsNameFromTheFile(t *testing.T) {
	group := NodeGroupOf(types.Nodegroup{
		NodegroupName: new("web-1a2b3c"), Tags: map[string]string{plan.NameTag: "web"},
	})
	require.Equal(t, "web-1a2b3c", group.ID)
	require.Equal(t, "web", group.Spec.Name)
}
