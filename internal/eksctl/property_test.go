package eksctl_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/eksctl"
	"github.com/eksflow/eksflow/internal/seeded"
)

// place is one value in a decoded file.
type place struct {
	path  string
	value any
	set   func(any)
}

// placesIn returns every value below value, in a stable order.
func placesIn(path string, value any) (places []place) {
	add := func(p place) { places = append(append(places, p), placesIn(p.path, p.value)...) }
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			add(place{strings.TrimPrefix(path+"."+key, "."), value[key], func(v any) { value[key] = v }})
		}
	case []any:
		for i := range value {
			add(place{fmt.Sprintf("%s[%d]", path, i), value[i], func(v any) { value[i] = v }})
		}
	}
	return places
}

func decodeSample(t require.TestingT, name string) (file map[string]any) {
	require.NoError(t, yaml.Unmarshal([]byte(strings.Replace(sample(t, name), "1.30", `"1.30"`, 1)), &file))
	return file
}

func encode(t require.TestingT, file any) string {
	data, err := yaml.Marshal(file)
	require.NoError(t, err)
	return string(data)
}

// listing returns the note which says that the field at path is not carried over, alone or with its parent.
func listing(result eksctl.Result, path string) (eksctl.Note, bool) {
	for _, note := range slices.Backward(result.Notes) {
		rest, below := strings.CutPrefix(path, note.Path)
		if note.Kind != eksctl.Changed && below && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			return note, true
		}
	}
	return eksctl.Note{}, false
}

// drawFile returns a sample with some sections of the other sample, and without some of its fields.
func drawFile(t *rapid.T) map[string]any {
	names := rapid.Permutation(samples).Draw(t, "samples")
	file, other := decodeSample(t, names[0]), decodeSample(t, names[1])
	for _, key := range rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(other))), 0, 5).Draw(t, "mixed") {
		file[key] = other[key]
	}
	for range rapid.IntRange(0, 12).Draw(t, "removals") {
		object := drawPlace[map[string]any](t, file).value.(map[string]any)
		if keys := slices.Sorted(maps.Keys(object)); len(keys) > 1 {
			if key := rapid.SampledFrom(keys).Draw(t, "key"); key != "apiVersion" && key != "kind" {
				delete(object, key)
			}
		}
	}
	return file
}

// drawPlace returns a value of one type, which may be the file itself.
func drawPlace[T any](t *rapid.T, file map[string]any) place {
	places := slices.DeleteFunc(append(placesIn("", file), place{value: file}), func(p place) bool {
		_, ok := p.value.(T)
		return !ok
	})
	// rapid favours small numbers, so the index is spread.
	return places[rapid.IntRange(0, 1<<20).Draw(t, "place")*7919%len(places)]
}

const marker = "zq7marker"

// newConverter returns tryConvert, and fails the test if so many files are refused that it shows little.
func newConverter(t *testing.T) func(content string) (eksctl.Result, error) {
	converted, refused := 0, 0
	t.Cleanup(func() { require.Greater(t, converted, 2*refused) })
	return func(content string) (eksctl.Result, error) {
		result, err := tryConvert(content)
		if err != nil {
			refused++
		} else {
			converted++
		}
		return result, err
	}
}

func TestUnknownFieldIsCarriedOverOrListedWithItsLine(t *testing.T) {
	tryConvert := newConverter(t)
	seeded.Check(t, func(t *rapid.T) {
		file := drawFile(t)
		parent := drawPlace[map[string]any](t, file)
		values := []any{"text", false, 0, nil, []any{}, map[string]any{"a": "b"}}
		parent.value.(map[string]any)[marker] = rapid.SampledFrom(values).Draw(t, "value")
		content, path := encode(t, file), strings.TrimPrefix(parent.path+"."+marker, ".")

		result, err := tryConvert(content)
		if err != nil || strings.Contains(body(result), marker) {
			return // It is refused, or it is an entry of tags, labels or a policy.
		}
		note, listed := listing(result, path)
		require.True(t, listed, "%s\n%s", content, result.File)
		require.Contains(t, result.File, fmt.Sprintf("#   line %d: %s: ", note.Line, note.Path))
		if note.Path == path {
			require.Contains(t, strings.Split(content, "\n")[note.Line-1], marker)
		}
	})
}

func TestAnyTextIsCarriedOverOrListed(t *testing.T) {
	tryConvert := newConverter(t)
	seeded.Check(t, func(t *rapid.T) {
		file := drawFile(t)
		leaf := drawPlace[string](t, file)
		leaf.set(leaf.value.(string) + marker)

		result, err := tryConvert(encode(t, file))
		if err != nil {
			return
		}
		_, listed := listing(result, leaf.path)
		require.True(t, listed || strings.Contains(body(result), marker), "%s\n%s", leaf.path, result.File)
	})
}

// A switch or a number cannot be found in the new file, so this checks that changing it has an effect.
func TestEverySwitchAndNumberChangesTheResultOrIsListed(t *testing.T) {
	var withoutEffect []string
	for _, name := range samples {
		file := decodeSample(t, name)
		before := convert(t, encode(t, file))
		for _, leaf := range placesIn("", file) {
			switch value := leaf.value.(type) {
			case bool:
				leaf.set(!value)
			case float64:
				leaf.set(value + 1)
			default:
				continue
			}
			after, err := tryConvert(encode(t, file))
			if _, listed := listing(before, leaf.path); err == nil && !listed && body(after) == body(before) {
				withoutEffect = append(withoutEffect, leaf.path)
			}
			leaf.set(leaf.value)
		}
	}
	// eksflow always keeps one mapping for each ARN.
	require.Equal(t, []string{"iamIdentityMappings[0].noDuplicateARNs"}, withoutEffect)
}
