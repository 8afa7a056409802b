package report

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // The page is self-contained.
	"encoding/base64"
	"fmt"
	"html/template"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

var (
	//go:embed clusters.html
	clustersHTML string
	//go:embed clusters.css
	clustersCSS string
)

type clustersPage struct {
	Title, Scope string
	State        cell
	Facts        []fact
	Unread       []unreadGroup
	Chart        *supportChart
	Columns      []string
	Rows         []clusterRow
	Notes        []string

	Style     template.CSS
	StyleHash string
}

type clusterRow struct {
	Cells    []cell
	Blockers []string
	// Details are folded until the reader opens them. Summary says what they hold.
	Details []BulletList
	Summary string
}

// ClustersHTML renders a list of clusters as one page. Its Content-Security-Policy allows only its own style sheet.
func ClustersHTML(list *api.ClusterList) ([]byte, error) {
	// The report's page defines how a cell is drawn.
	layout, err := template.New("page").Parse(pageHTML)
	if err == nil {
		layout, err = layout.New("clusters").Parse(clustersHTML)
	}
	if err != nil {
		return nil, err
	}
	style := pageCSS + clustersCSS
	sum := sha256.Sum256([]byte(style))
	p := clustersPage{
		Title: text.Count(len(list.Clusters), "cluster"), Scope: listScope(list), Facts: listFacts(list),
		Unread: groupUnread(list), Chart: supportChartOf(list), Notes: listNotes(list),
		Columns: []string{"Cluster", "Version", "Support", "Surcharge", "Node images", "Add-ons", "Owner", "Open run"},
		Style:   template.CSS(style), StyleHash: base64.StdEncoding.EncodeToString(sum[:]),
	}
	if list.MayLackClusters() {
		p.State = cell{Text: "May lack clusters", Tone: toneBad}
	} else if len(list.Unread) > 0 {
		p.State = cell{Text: "Lacks details", Tone: toneWarn}
	}
	if hasExpiries(list) {
		p.Columns = append(p.Columns, "Expires")
	}
	if hasNextMinors(list) {
		p.Columns = append(p.Columns, "Next minor")
	}
	for _, c := range list.Clusters {
		p.Rows = append(p.Rows, clusterRowOf(list, c))
	}
	var out bytes.Buffer
	err = layout.Execute(&out, p)
	return []byte(text.Sanitize(out.String())), err
}

func listScope(list *api.ClusterList) string {
	scope := fmt.Sprintf("%s in %s", text.Count(len(list.Accounts), "account"), strings.Join(list.Regions, ", "))
	for _, key := range spec.SortedKeys(list.Tags) {
		scope += ", with tag " + key
		if values := list.Tags[key]; len(values) > 0 {
			scope += "=" + strings.Join(values, " or ")
		}
	}
	return scope + ". Listed " + list.ListedAt.UTC().Format("2006-01-02 15:04") + " UTC."
}

func listFacts(list *api.ClusterList) []fact {
	count := func(test func(api.ListedCluster) bool) cell {
		others := slices.DeleteFunc(slices.Clone(list.Clusters), test)
		return textCell(fmt.Sprint(len(list.Clusters) - len(others)))
	}
	return []fact{
		{"Past standard support", count(func(c api.ListedCluster) bool {
			return c.Support.Status == api.SupportExtended || c.Support.Status == api.SupportEnded
		})},
		{"Surcharge a month", textCell(surchargeTotalLabel(list))},
		{"Behind on node images", count(func(c api.ListedCluster) bool { return isBehind(c.NodeImages) })},
		{"Behind on add-ons", count(func(c api.ListedCluster) bool { return isBehind(c.Addons) })},
	}
}

func isBehind(lag *api.Lag) bool { return lag != nil && lag.Behind > 0 }

var (
	supportTones = map[api.SupportStatus]tone{
		api.SupportStandard: toneGood, api.SupportExtended: toneWarn, api.SupportEnded: toneBad,
		api.SupportUnknown: toneNeutral,
	}
	nextTones = map[api.NextState]tone{
		api.NextReady: toneGood, api.NextBlocked: toneBad,
		api.NextPartlyChecked: toneWarn, api.NextNotChecked: toneWarn,
	}
)

func clusterRowOf(list *api.ClusterList, c api.ListedCluster) clusterRow {
	name := textCell(c.Name, c.Region, c.Account)
	if c.Status != "ACTIVE" {
		name.Details = append(name.Details, c.Status)
	}
	openRun := textCell(capitalize(openRunLabel(list, c)))
	if c.OpenRun != nil {
		openRun = badge(c.OpenRun.Phase)
		openRun.Details = []string{strings.TrimSuffix(c.OpenRun.Type, "Cluster")}
	}
	row := clusterRow{Blockers: blockerLines(c.Next), Cells: []cell{
		name, textCell(c.Version.String()), supportCell(c.Support), textCell(surchargeLabel(c)),
		lagCell(c.NodeImages, "no managed groups"), lagCell(c.Addons, "none managed"), textCell(string(c.Owner)),
		openRun,
	}}
	if hasExpiries(list) {
		row.Cells = append(row.Cells, textCell(expiryLabel(c.Expiry)))
	}
	if c.Next != nil {
		row.Cells = append(row.Cells, cell{Text: capitalize(nextLabel(c.Next)), Tone: nextTones[c.Next.State]})
	}
	var tags, run, headings []string
	for _, key := range spec.SortedKeys(c.Tags) {
		tags = append(tags, key+" = "+c.Tags[key])
	}
	if c.OpenRun != nil {
		run = []string{c.OpenRun.WorkflowID}
	}
	for _, part := range []BulletList{
		{"Node groups", lagLines(c.NodeImages)}, {"Add-ons", lagLines(c.Addons)}, {"Tags", tags}, {"Run", run},
	} {
		if len(part.Items) > 0 {
			row.Details = append(row.Details, part)
			headings = append(headings, strings.ToLower(part.Heading))
		}
	}
	row.Summary = capitalize(strings.Join(headings, ", "))
	return row
}

func supportCell(support api.Support) cell {
	shown := cell{Text: capitalize(string(support.Status)), Tone: supportTones[support.Status]}
	if !support.Ends.IsZero() {
		word := "to "
		if support.Status == api.SupportEnded {
			word = "on "
		}
		shown.Details = append(shown.Details, word+formatDate(support.Ends))
	}
	if support.Policy == "STANDARD" {
		shown.Details = append(shown.Details, "no extension")
	}
	return shown
}

func lagCell(lag *api.Lag, none string) cell {
	shown := textCell(capitalize(lagCount(lag, none)))
	switch {
	case lag == nil:
		shown.Tone = toneBad
	case lag.Behind > 0:
		shown.Tone = toneWarn
		if distance := distanceLabel(lag.Distance); distance != "" {
			shown.Details = append(shown.Details, "by up to "+distance)
		}
		if lag.Unknown > 0 {
			shown.Details = append(shown.Details, fmt.Sprint(lag.Unknown, " unknown"))
		}
	case lag.Unknown > 0:
		shown.Tone = toneNeutral
	case lag.Total > 0:
		shown.Tone = toneGood
	default:
		return cell{Details: []string{shown.Text}}
	}
	return shown
}

func lagLines(lag *api.Lag) (lines []string) {
	if lag == nil {
		return nil
	}
	for _, item := range lag.Items {
		line := item.Name + ": " + item.Current
		if item.Latest != "" {
			line += " → " + item.Latest
		}
		if distance := distanceLabel(item.Distance); distance != "" {
			line += " (" + distance + ")"
		} else if item.Latest == "" {
			line += " (nothing to compare with)"
		}
		lines = append(lines, line)
	}
	return lines
}
