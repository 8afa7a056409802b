package plan_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/secrets/redact"
	"github.com/eksflow/eksflow/internal/seeded"
)

func TestDiffShowsOnlyChangesAndRedactsSecrets(t *testing.T) {
	for name, c := range map[string]struct {
		live, wanted string
		lines        []string
	}{
		"a variable is added before another": {
			"env: [{name: DB, value: hunter2}]", "env: [{name: LOG_LEVEL, value: debug}, {name: DB, value: hunter2}]",
			[]string{"+ env[LOG_LEVEL].name: LOG_LEVEL", "+ env[LOG_LEVEL].value: debug"},
		},
		"variables change places": {
			"env: [{name: A, value: hunter2}, {name: B}]", "env: [{name: B}, {name: A, value: hunter2}]",
			[]string{"~ env: its order -> another"},
		},
		"a variable changes, whatever its name": {
			"env: [{name: image, value: hunter2}]",
			"env: [{name: image, value: x}]", []string{"~ env[image].value: (hidden) -> x"},
		},
		"a new password": {
			"env: [{name: DB_PASSWORD, value: a}]", "env: [{name: DB_PASSWORD, value: hunter2}]",
			[]string{"~ env[DB_PASSWORD].value: (hidden) -> (hidden)"},
		},
		"a container goes": {
			"containers: [{name: a}, {name: b, args: [hunter2], image: b:1}]", "containers: [{name: a}]",
			[]string{"- containers[1].args[0]: (hidden)", "- containers[1].image: b:1", "- containers[1].name: b"},
		},
		"an argument is added": {"args: [hunter2]", "args: [-v, hunter2]", []string{"+ args[0]: -v"}},
		"a ConfigMap's key":    {"data: {name: hunter2}", "data: {name: x}", []string{"~ data.name: (hidden) -> x"}},
		"a line is added to a file": {
			`data: {a: "hunter2\n"}`, `data: {a: "hunter2\nb\n"}`, []string{"~ data.a: (hidden) -> (new lines) b"},
		},
		"a value is copied": {"data: {a: hunter2}", "data: {a: hunter2, b: hunter2}", []string{"+ data.b: (hidden)"}},
		"an unknown field": {
			"spec: {conn: hunter2}", "spec: {conn: {a: b}}", []string{"- spec.conn: (hidden)", "+ spec.conn.a: b"},
		},
		"a URL": {"{}", "url: https://a.test/b?c=hunter2", []string{"+ url: https://a.test/b"}},
		"last-applied": {
			"annotations: {kubectl.kubernetes.io/last-applied-configuration: a}",
			"annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}",
			[]string{"~ annotations.kubectl.kubernetes.io/last-applied-configuration: (hidden) -> (hidden)"},
		},
		"ordinary fields": {
			"{replicas: 1, image: a:1, limits: {cpu: 1m}}", "{replicas: 2, image: a:2, limits: {cpu: 2m}}",
			[]string{"~ image: a:1 -> a:2", "~ limits.cpu: 1m -> 2m", "~ replicas: 1 -> 2"},
		},
	} {
		live := plan.DiffSide{Source: redact.FromCluster}
		wanted := plan.DiffSide{Source: redact.FromFile}
		require.NoError(t, yaml.Unmarshal([]byte(c.live), &live.Value))
		require.NoError(t, yaml.Unmarshal([]byte(c.wanted), &wanted.Value))
		var lines []string
		for _, f := range plan.DiffValues("", live, wanted) {
			lines = append(lines, f.String())
		}
		require.Equal(t, c.lines, lines, name)
	}
}

// Whether anything is written depends on there being a field, so hiding values must never hide a difference.
func TestEveryDifferenceHasAField(t *testing.T) {
	var value func(depth int) *rapid.Generator[any]
	value = func(depth int) *rapid.Generator[any] {
		scalar := rapid.SampledFrom([]any{"a", "1", 1.0, "", true})
		if depth == 0 {
			return scalar
		}
		return rapid.OneOf(scalar, rapid.SliceOfN(value(depth-1), 1, 3).AsAny(),
			rapid.MapOfN(rapid.SampledFrom([]string{"name", "value"}), value(depth-1), 1, 2).AsAny())
	}
	seeded.Check(t, func(t *rapid.T) {
		from := value(2).Draw(t, "from")
		to := value(2).Draw(t, "to")
		fields := plan.DiffValues("", plan.DiffSide{Value: from}, plan.DiffSide{Value: to})
		require.Equal(t, reflect.DeepEqual(from, to), len(fields) == 0)
	})
}
