package strict_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/eksflow/eksflow/internal/config/strict"
)

// weekday is an enum that also accepts other spellings.
type weekday string

func (weekday) Values() []weekday { return []weekday{"Mon", "Tue"} }

func (d *weekday) UnmarshalText(data []byte) error {
	for _, name := range []string{"Monday", "Tuesday"} {
		if strings.EqualFold(string(data), name) || strings.EqualFold(string(data), name[:3]) {
			*d = weekday(name[:3])
			return nil
		}
	}
	return errors.New("is not a weekday")
}

type patternedWeekday struct{ weekday }

func (patternedWeekday) SchemaPattern() string { return `^(Mon|Tue)` }

type schedule struct {
	Day       weekday          `json:"day"`
	Patterned patternedWeekday `json:"patterned"`
	Color     color            `json:"color"`
}

func TestUnmarshalTextTakesPrecedenceOverValues(t *testing.T) {
	var fromFile, fromInput schedule
	_, problems := strict.YAML([]byte("day: monday"), &fromFile)
	require.Empty(t, problems)
	require.Empty(t, strict.JSON([]byte(`{"day":"Monday"}`), &fromInput))
	require.Equal(t, schedule{Day: "Mon"}, fromFile)
	require.Equal(t, fromFile, fromInput)

	lines, problems := strict.YAML([]byte("day: Someday\ncolor: Red"), new(schedule))
	require.EqualError(t, problems.In("f", lines),
		"f:1: day: is not a weekday\n"+`f:2: color: "Red" is not allowed; did you mean "red"?`)
}

func TestSchemaAcceptsWhatUnmarshalTextAccepts(t *testing.T) {
	generated := strict.SchemaOf(reflect.TypeFor[schedule](), "test")
	require.Equal(t, []string{"Mon", "Tue"}, generated.Properties["day"].Examples)
	parsed, err := jsonschema.UnmarshalJSON(strings.NewReader(toJSON(t, generated)))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("schema.json", parsed))
	schema, err := compiler.Compile("schema.json")
	require.NoError(t, err)

	require.NoError(t, schema.Validate(map[string]any{"day": "monday", "patterned": "Tuesday", "color": "red"}))
	require.Error(t, schema.Validate(map[string]any{"patterned": "Someday"}))
	require.Error(t, schema.Validate(map[string]any{"color": "Red"}))
}

func TestJSONReportsEveryProblemAndKeepsTheValidFields(t *testing.T) {
	var got document
	const input = `{"name":1.30,"extra":1,"count":"x","on":"true","parts":[{"tags":[]}],"name":"b"}`
	problems := strict.JSON([]byte(input), &got)
	require.Equal(t, "1.30", got.Name)
	var paths []string
	for _, problem := range problems {
		paths = append(paths, problem.Path)
	}
	require.ElementsMatch(t, []string{"name", "extra", "count", "on", "parts[0].tags"}, paths)
}

func TestJSONFileKeepsEveryEscapeAndItsLineNumbers(t *testing.T) {
	const file = "{\n\t\"name\": \"a\\/b \\\\/ \\ud83d\\ude00 \\u0000 \x7f \u0085 \u2028 \\\"\",\n\t\"count\": 3\n}\n"
	var got, want document
	lines, problems := strict.YAML([]byte(file), &got)
	require.Empty(t, problems)
	require.NoError(t, json.Unmarshal([]byte(file), &want))
	require.Equal(t, want, got)
	require.Equal(t, 3, lines["count"])
}

func TestTextRejectsOtherEncodingsWithTheLineAndTheFix(t *testing.T) {
	unmarked, err := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String("a: b\n")
	require.NoError(t, err)
	for name, test := range map[string]struct {
		file string
		line int
	}{
		"Latin-1":                   {"a: b\nc: Zo\xeb\n", 2},
		"Latin-1 after a UTF-8 BOM": {"\ufeffa: b\n\nc: Zo\xeb\n", 3},
		"UTF-16 with no BOM":        {unmarked, 1},
		"UTF-32":                    {"\xff\xfe\x00\x00a\x00\x00\x00", 1},
	} {
		_, err := strict.Text([]byte(test.file))
		require.EqualError(t, err,
			fmt.Sprintf("line %d is not text in UTF-8, or in UTF-16 with a byte order mark; save the file as UTF-8",
				test.line), name)
	}
}

func TestSyntaxErrorNamesTheLineWithAnyLineEnding(t *testing.T) {
	for _, ending := range []string{"\n", "\r\n", "\r"} {
		file := strings.Join([]string{
			"free: |", "  a", "  \ta tab in text is fine", "name: a", "on: true", "tags:", "\ta: b", "",
		}, ending)
		lines, problems := strict.YAML([]byte(file), new(document))
		require.Regexp(t, `^f:7: not valid YAML: .*indent with spaces`, problems.In("f", lines).Error(), "%q", ending)
	}
}

func TestAnchorsAreMeasuredOnlyInYAML(t *testing.T) {
	bomb := "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a, ", 100) + "]\n"
	wide, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(bomb)
	require.NoError(t, err)
	require.ErrorIs(t, strict.CheckAnchors([]byte(bomb)), strict.ErrAnchors)
	require.ErrorIs(t, strict.CheckAnchors([]byte(wide)), strict.ErrAnchors)
	require.ErrorContains(t, strict.CheckAnchors([]byte("{}\n"+bomb)), "not valid YAML", "it cannot be measured")
	require.NoError(t, strict.CheckAnchors([]byte(`{"code":"f(&x)"} {"code":"*x"}`)))

	escaped := strings.ReplaceAll(fmt.Sprintf("patch: %q", bomb), "&", `\x26`)
	require.ErrorIs(t, new(strict.Anchors).CheckEmbedded([]byte(escaped), []string{"patch"}), strict.ErrAnchors)
	require.NoError(t, new(strict.Anchors).CheckEmbedded([]byte(escaped), []string{"other"}))
}

func TestCommentInAJSONFileIsNamed(t *testing.T) {
	lines, problems := strict.YAML([]byte("{\n\t// the name\n\t\"name\": \"a\"\n}\n"), new(document))
	require.Regexp(t, `^f:2: .*remove the comment`, problems.In("f", lines).Error())
}

func TestWholeNumberMayEndInPointZero(t *testing.T) {
	var got document
	require.Empty(t, strict.JSON([]byte(`{"count":40.0}`), &got))
	require.EqualValues(t, 40, *got.Count)
	require.ErrorContains(t, strict.JSON([]byte(`{"count":4.5}`), &got), "must be a whole number")
}
