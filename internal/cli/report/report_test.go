package report

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	unsafehtml "github.com/yuin/goldmark/renderer/html"
	"golang.org/x/net/html"

	"github.com/eksflow/eksflow/workflows/api"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func at(minutes int) time.Time { return noon.Add(time.Duration(minutes) * time.Minute) }

// recordFilledWith returns a record with the text in every string field, so that fields added later are covered too.
func recordFilledWith(text string) *Record {
	var fill func(v reflect.Value, depth int)
	fill = func(v reflect.Value, depth int) {
		switch kind := v.Kind(); {
		case depth > 8:
		case v.Type() == reflect.TypeFor[time.Time]():
			v.Set(reflect.ValueOf(noon))
		case kind == reflect.String:
			v.SetString(text)
		case kind == reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem(), depth)
		case kind == reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fill(v.Index(0), depth)
		case kind == reflect.Struct:
			for field, value := range v.Fields() {
				if field.IsExported() {
					fill(value, depth+1)
				}
			}
		}
	}
	var record Record
	fill(reflect.ValueOf(&record).Elem(), 0)
	return &record
}

// parseHTML parses a page as a browser would. The shape lists every element with its attributes' names.
func parseHTML(t *testing.T, page []byte) (shape []string, text string) {
	root, err := html.Parse(bytes.NewReader(page))
	require.NoError(t, err)
	for node := range root.Descendants() {
		switch {
		case node.Type == html.TextNode:
			text += node.Data
		case node.Data != "code": // Markdown uses it only for plain identifiers.
			shape = append(shape, node.Data)
			for _, attribute := range node.Attr {
				shape = append(shape, "@"+attribute.Key)
			}
		}
	}
	return shape, text
}

// renderLikeGitHub renders the Markdown with raw HTML allowed, so that only the report's own escaping is tested.
func renderLikeGitHub(record *Record) ([]byte, error) {
	var page bytes.Buffer
	err := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(unsafehtml.WithUnsafe())).
		Convert([]byte(markdownOf(record)), &page)
	return page.Bytes(), err
}

func TestMarkupInAnyFieldShowsAsText(t *testing.T) {
	for format, render := range map[string]func(*Record) ([]byte, error){"html": HTML, "markdown": renderLikeGitHub} {
		view := func(words string) ([]string, string) {
			page, err := render(recordFilledWith(words))
			require.NoError(t, err)
			return parseHTML(t, page)
		}
		plainShape, plainText := view("Zebra")
		require.Greater(t, strings.Count(plainText, "Zebra"), 50)
		for _, markup := range []string{
			`<script>alert(1)</script>`, `"><img src=x onerror=alert(1)>`,
			`</title></style></svg><b>`, `<!-- &lt; &amp;`,
			"`a` | **b** _c_ ~~d~~ \\", `[a](https://example.com) ![b](c)`, `# a`, `- a`, `1. a`, `> a`, `---`, `===`,
			`See www.example.com https://example.com`, `$a$ :smile: @team #1`,
		} {
			shape, text := view(markup)
			require.Equal(t, plainShape, shape, "%s: %s", format, markup)
			require.GreaterOrEqual(t, strings.Count(text, markup), strings.Count(plainText, "Zebra"), "%s: %s",
				format, markup)
		}
		_, text := view("a\x1b[2J\u202eb")
		require.False(t, strings.ContainsAny(text, "\x1b\u202e"), format)
	}
}

func TestHTMLIsSelfContainedAndItsPolicyAllowsItsStyle(t *testing.T) {
	page, err := HTML(recordFilledWith("Zebra"))
	require.NoError(t, err)
	require.NotRegexp(t, `<script|<link|src=|url\(|@import|href="[^#]| style=`, string(page))
	_, rest, _ := strings.Cut(string(page), "<style>")
	style, _, _ := strings.Cut(rest, "</style>")
	sum := sha256.Sum256([]byte(style))
	require.Contains(t, html.UnescapeString(string(page)),
		"default-src 'none'; style-src 'sha256-"+base64.StdEncoding.EncodeToString(sum[:]))
}

func TestTimelineCountsEachMomentOnce(t *testing.T) {
	run := &Run{}
	step := func(title string, start, end int) {
		run.Steps = append(run.Steps, &api.Step{Title: title, StartedAt: at(start), EndedAt: at(end)})
	}
	step("Get approval", 0, 10)
	step("Roll a", 10, 40)
	step("Roll b", 10, 50)
	step("Stage canary: soak for 1h", 50, 110)
	step("Wait for the maintenance window", 110, 115)
	run.Steps = append(run.Steps, &api.Step{Title: "Verify", State: api.StepPending})

	entries := timelineOf(run, []*span{
		{summary: "Wait for approval of plan 1", start: at(0)}, // Its timer never fired.
		{activity: "StartNodeGroupRoll", step: "Roll a", start: at(10), end: at(11)},
		{activity: "AwaitUpdate", step: "Roll a", start: at(11), end: at(40)},
		{activity: "AwaitUpdate", step: "Roll b", start: at(12), end: at(45)},
		{activity: "AwaitNodes", step: "Roll b", start: at(45), end: at(50)},
	}, at(120))

	require.Len(t, entries, 5)
	require.Equal(t, []Wait{{categoryEKS, at(11), at(40)}}, entries[1].Waits)
	require.Equal(t, map[Category]time.Duration{
		categoryPerson: 10 * time.Minute, categoryEKS: 34 * time.Minute, categoryCluster: 5 * time.Minute,
		categorySoak: time.Hour, categoryWindow: 5 * time.Minute, categoryWork: 6 * time.Minute,
	}, timeByCategory(entries, at(0), at(120)))
}

func TestSummaryOfALargeFleetFitsAndKeepsWhatFailed(t *testing.T) {
	stage := &api.StageStatus{Name: "prod"}
	for i := range 1000 {
		name := "shop" + at(i).Format("1504")
		stage.Clusters = append(stage.Clusters,
			&api.FleetCluster{Name: name, Region: "us-west-2", State: api.ClusterHealthy, WorkflowID: name})
	}
	stage.Clusters[999].State = api.ClusterFailed
	record := &Record{}
	record.Stages = []*api.StageStatus{stage}

	require.Equal(t, stage.Clusters[999].Name, clusterRuns(record.Stages)[0].Cluster.Name)
	require.Equal(t, 1000, strings.Count(Summary(record, 1_000_000), "<br>us-west-2 | prod |"))
	short := Summary(record, 5000)
	require.LessOrEqual(t, len(short), 5000)
	require.Contains(t, short, "|\n\n*The rest does not fit")
	require.Empty(t, Summary(record, -1))
}

func TestLoadSaysWhatIsWrongWithAFile(t *testing.T) {
	load := func(content string) (*Record, error) {
		path := filepath.Join(t.TempDir(), "report.json")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		return Load(path)
	}
	for content, want := range map[string]string{
		`# Upgrade`:          "is not a report",
		`{"outcome":"done"}`: "is not a report",
		`{"kind":"Report","formatVersion":2,"steps":7}`: "use a newer eksflow",
	} {
		_, err := load(content)
		require.ErrorContains(t, err, want)
	}
	edited, err := load(
		`{"kind":"Report","formatVersion":1,"stages":[null,{"name":"prod","clusters":[null]}],"steps":[null]}`)
	require.NoError(t, err)
	require.Contains(t, markdownOf(edited), "| prod |")
}
