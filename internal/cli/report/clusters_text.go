package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	unreadLabel = "not read"
	// maxPlacesNamed caps the places that share one line of what could not be read.
	maxPlacesNamed = 20
)

// ClusterRows returns a list of clusters as a table for a terminal, with its headings first.
func ClusterRows(list *api.ClusterList) [][]string {
	rows := [][]string{{
		"CLUSTER", "REGION", "ACCOUNT", "VERSION", "SUPPORT", "ENDS", "SURCHARGE", "NODE IMAGES", "ADD-ONS", "OWNER",
		"OPEN RUN",
	}}
	if hasExpiries(list) {
		rows[0] = append(rows[0], "EXPIRES")
	}
	if hasNextMinors(list) {
		rows[0] = append(rows[0], "NEXT MINOR")
	}
	for _, c := range list.Clusters {
		name := c.Name
		if c.Status != "ACTIVE" {
			name += " (" + c.Status + ")"
		}
		row := []string{
			name, c.Region, c.Account, c.Version.String(), string(c.Support.Status), formatDate(c.Support.Ends),
			surchargeLabel(c), lagLabel(c.NodeImages, "no managed groups"), lagLabel(c.Addons, "none managed"),
			string(c.Owner), openRunLabel(list, c),
		}
		if hasExpiries(list) {
			row = append(row, expiryLabel(c.Expiry))
		}
		if c.Next != nil {
			row = append(row, nextLabel(c.Next))
		}
		rows = append(rows, row)
	}
	return rows
}

// BulletList is a heading with its items.
type BulletList struct {
	Heading string
	Items   []string
}

// ClusterLists returns what a terminal shows under the table of ClusterRows. Some of the lists may be empty.
func ClusterLists(list *api.ClusterList) []BulletList {
	var blockers, unread []string
	for _, c := range list.Clusters {
		for _, line := range blockerLines(c.Next) {
			blockers = append(blockers, c.Key()+": "+line)
		}
	}
	for _, group := range groupUnread(list) {
		unread = append(unread, group.What+": "+group.Reason)
	}
	return []BulletList{{"Blockers:", blockers}, {"Notes:", listNotes(list)}, {"Could not read:", unread}}
}

func hasNextMinors(list *api.ClusterList) bool {
	return slices.ContainsFunc(list.Clusters, func(c api.ListedCluster) bool { return c.Next != nil })
}

func hasExpiries(list *api.ClusterList) bool {
	return slices.ContainsFunc(list.Clusters, func(c api.ListedCluster) bool { return c.Expiry != nil })
}

func expiryLabel(e *api.Expiry) string {
	if e == nil {
		return ""
	}
	at := e.At.UTC().Format("2006-01-02 15:04 MST")
	switch e.State {
	case api.ExpiryOverdue:
		return "OVERDUE since " + at
	case api.ExpiryTearingDown:
		return "tearing down"
	default:
		return at
	}
}

func formatDate(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.DateOnly)
}

// formatDollars returns an amount with its thousands separated, and with cents only if it has any.
func formatDollars(amount float64) string {
	cents := int64(math.Round(amount * 100))
	digits := strconv.FormatInt(cents/100, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	if cents%100 == 0 {
		return "$" + digits
	}
	return fmt.Sprintf("$%s.%02d", digits, cents%100)
}

func surchargeLabel(c api.ListedCluster) string {
	switch {
	case c.MonthlySurcharge == nil:
		return "unknown"
	case *c.MonthlySurcharge == 0:
		return ""
	}
	return formatDollars(*c.MonthlySurcharge) + "/mo"
}

// totalSurcharge returns the sum of the known surcharges, and whether any is unknown.
func totalSurcharge(list *api.ClusterList) (total float64, partial bool) {
	for _, c := range list.Clusters {
		total += *cmp.Or(c.MonthlySurcharge, new(0.0))
		partial = partial || c.MonthlySurcharge == nil
	}
	return total, partial || list.MayLackClusters()
}

func surchargeTotalLabel(list *api.ClusterList) string {
	total, partial := totalSurcharge(list)
	if partial {
		return "at least " + formatDollars(total)
	}
	return formatDollars(total)
}

func listNotes(list *api.ClusterList) (notes []string) {
	if len(list.Clusters) > 0 {
		rate := fmt.Sprintf("%.2f", list.SurchargeRate)
		if exact := strconv.FormatFloat(list.SurchargeRate, 'f', -1, 64); len(exact) > len(rate) {
			rate = exact
		}
		notes = append(notes,
			fmt.Sprintf("Extended support adds %s a month, at $%s for each cluster and hour, and %d hours a month.",
				surchargeTotalLabel(list), rate, api.HoursPerMonth),
			"Node images are those of managed node groups. Self-managed, Karpenter, Auto Mode and Fargate nodes are "+
				"not compared.")
	}
	if slices.ContainsFunc(list.Clusters, func(c api.ListedCluster) bool { return c.Trimmed }) {
		notes = append(notes,
			"Some clusters' tags or details were left out, to keep the result small. Counts are whole.")
	}
	return append(notes, list.Notes...)
}

// lagCount returns how many are behind, or none if there is nothing to compare.
func lagCount(lag *api.Lag, none string) string {
	switch {
	case lag == nil:
		return unreadLabel
	case lag.Total == 0:
		return none
	case lag.Behind > 0:
		return fmt.Sprintf("%d of %d behind", lag.Behind, lag.Total)
	case lag.Unknown > 0:
		return fmt.Sprintf("%d of %d unknown", lag.Unknown, lag.Total)
	}
	return "latest"
}

func lagLabel(lag *api.Lag, none string) string {
	label := lagCount(lag, none)
	if lag == nil || lag.Behind == 0 {
		return label
	}
	if distance := distanceLabel(lag.Distance); distance != "" {
		label += " (" + distance + ")"
	}
	if lag.Unknown > 0 {
		label += fmt.Sprintf(", %d unknown", lag.Unknown)
	}
	return label
}

// distanceLabel returns the most telling of the distances.
func distanceLabel(d api.Distance) string {
	switch {
	case d.Minors > 0:
		return text.Count(d.Minors, "minor")
	case d.Days > 0:
		return text.Count(d.Days, "day")
	case d.Versions > 0:
		return text.Count(d.Versions, "version")
	}
	return ""
}

func openRunLabel(list *api.ClusterList, c api.ListedCluster) string {
	if c.OpenRun != nil {
		return strings.ToLower(strings.TrimSuffix(c.OpenRun.Type, "Cluster")) + ": " + string(c.OpenRun.Phase)
	}
	if slices.ContainsFunc(list.Unread, func(u api.Unread) bool { return u.Part == api.PartOpenRun }) {
		return unreadLabel
	}
	return ""
}

func nextLabel(next *api.NextMinor) string {
	switch next.State {
	case api.NextNone:
		return "none yet"
	case api.NextReady:
		return next.Version.String() + ": ready"
	case api.NextPartlyChecked:
		return next.Version.String() + ": partly checked"
	case api.NextBlocked:
		return next.Version.String() + ": " + text.Count(next.BlockerCount, "blocker")
	default:
		return "not checked"
	}
}

func blockerLines(next *api.NextMinor) (lines []string) {
	if next == nil {
		return nil
	}
	for _, finding := range next.Blockers {
		lines = append(lines, finding.String())
	}
	if more := next.BlockerCount - len(next.Blockers); more > 0 {
		lines = append(lines, fmt.Sprintf("%s not shown; see: eksflow upgrade NAME --to %s --dry-run",
			text.Count(more, "blocker"), next.Version))
	}
	return lines
}

// unreadGroup is what could not be read for one reason.
type unreadGroup struct{ What, Reason string }

var partLabels = map[api.ListPart]string{
	api.PartSupport: "Support of ", api.PartNodeImages: "Node images of ", api.PartAddons: "Add-ons of ",
	api.PartNext: "Blockers of ", api.PartOpenRun: "Open runs",
}

// groupUnread puts the places with the same part and reason together, since a broken role fails in every region.
func groupUnread(list *api.ClusterList) (groups []unreadGroup) {
	var order []api.Unread
	places := map[api.Unread][]string{}
	for _, unread := range list.Unread {
		key := api.Unread{Part: unread.Part, Reason: unread.Reason}
		if places[key] == nil {
			order = append(order, key)
		}
		places[key] = append(places[key], unread.Place())
	}
	for _, key := range order {
		groups = append(groups, unreadGroup{
			What:   partLabels[key.Part] + text.JoinFirst(places[key], maxPlacesNamed),
			Reason: cmp.Or(key.Reason, "the reasons were left out, to keep the result small"),
		})
	}
	return groups
}
