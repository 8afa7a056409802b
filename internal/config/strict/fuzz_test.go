package strict_test

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/text"
)

type color string

func (color) Values() []color { return []color{"red", "green"} }

// document has every kind of field that the decoder knows.
type document struct {
	Name  string            `json:"name,omitempty"`
	Count *int32            `json:"count,omitempty"`
	On    bool              `json:"on,omitempty"`
	Color color             `json:"color,omitempty"`
	Host  netip.Addr        `json:"host,omitzero"`
	Tags  map[string]string `json:"tags,omitempty"`
	Free  json.RawMessage   `json:"free,omitempty"`
	Parts []document        `json:"parts,omitempty"`
}

func toJSON(t *testing.T, value any) string {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}

func FuzzYAML(f *testing.F) {
	for _, seed := range []string{
		"name: 1.30\ncount: 3\non: yes\ncolor: red\nhost: 127.0.0.1\ntags: {a: 012345678901}\n",
		"x-base: &b {name: a, free: {x: [1, 0x1f, .inf, off, 1.30, ~]}}\nparts: [*b, {<<: [*b], name: c}]\n",
		"&a {parts: [*a, *a]}", "&a {<<: *a}", "name: a\nname: b\n---\nname: c",
		"\ufeffname: |\r\n  a\r\n", "name: !!binary aGk=", "name: !Ref a",
		`{"name": "\ud83d\ude00", "count": 1e3, "free": -0.0}`, "parts:\n\t- {{name}}", "n\x00:\x00 \x001\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var read, again, wide document
		lines, problems := strict.YAML(data, &read)
		if len(problems) > 0 {
			message := problems.In("file", lines).Error()
			require.Equal(t, text.Sanitize(message), message)
			require.NotContains(t, message, "Go struct field", "every problem is put in the user's terms")
			return
		}
		require.Empty(t, strict.JSON([]byte(toJSON(t, read)), &again), "the worker must accept what the starter sends")
		require.Equal(t, toJSON(t, read), toJSON(t, again))

		plain, err := strict.Text(data)
		require.NoError(t, err)
		saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(plain)
		require.NoError(t, err)
		_, problems = strict.YAML(saved, &wide)
		require.Empty(t, problems)
		require.Equal(t, read, wide)
	})
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a": [1, -2.5e3, "x\n", true, null, {}]}`, `{"a":1,"a":2}`, `{"<<":{"a":1}}`, `[1.30, "yes"]`, `[1,]`,
		`{"a"}`, `1 2`, `[`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, problem := strict.ParseJSON(data)
		if problem == nil || !strings.Contains(problem.Message, "levels deep") {
			require.Equal(t, json.Valid(data), problem == nil)
		}
		var free json.RawMessage
		var want, got any
		if len(strict.JSON(data, &free)) > 0 || json.Unmarshal(data, &want) != nil || !utf8.Valid(data) {
			return
		}
		require.NoError(t, json.Unmarshal(free, &got))
		requireSameJSON(t, want, got)
	})
}

// requireSameJSON compares decoded JSON values. It allows a number such as 1.30 to have stayed a string.
func requireSameJSON(t *testing.T, want, got any) {
	switch want := want.(type) {
	case map[string]any:
		require.Len(t, got, len(want))
		for key, value := range want {
			requireSameJSON(t, value, got.(map[string]any)[key])
		}
	case []any:
		require.Len(t, got, len(want))
		for i, value := range want {
			requireSameJSON(t, value, got.([]any)[i])
		}
	case float64:
		if digits, kept := got.(string); kept {
			require.Regexp(t, `^[0-9]+\.[0-9]+0$`, digits)
			require.NoError(t, json.Unmarshal([]byte(digits), &got))
		}
		require.Equal(t, want, got)
	default:
		require.Equal(t, want, got)
	}
}
