package api

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ListName is the name under which runs of ListClusters are listed, since they have no one cluster.
const ListName = "clusters"

// ListInput is the input of ListClusters.
type ListInput struct {
	Regions []string `json:"regions"`
	// Roles are each assumed in every region. With none, the worker's own credentials are used.
	Roles []AssumeRole `json:"roles,omitempty"`
	// Self uses the worker's own credentials as well as the roles.
	Self bool `json:"self,omitempty"`
	// Tags keeps the clusters that have every key, each with one of its values. No values means any.
	Tags map[string][]string `json:"tags,omitempty"`
	// Blockers plans each cluster's next minor, in a dry run of UpgradeCluster.
	Blockers bool `json:"blockers,omitempty"`
	// SurchargeRate is what extended support adds to a cluster's price. Nil means DefaultSurchargeRate.
	SurchargeRate *HourlyRate `json:"surchargeRate,omitempty"`
	Timeouts      Timeouts    `json:"timeouts,omitzero"`
}

// Goal describes the request in one line.
func (in ListInput) Goal() string {
	if len(in.Regions) > 3 {
		return fmt.Sprintf("List clusters in %d regions", len(in.Regions))
	}
	return "List clusters in " + strings.Join(in.Regions, ", ")
}

// RefOf returns how to reach a cluster that the request listed.
func (in ListInput) RefOf(c ListedCluster) ClusterRef {
	ref := ClusterRef{Name: c.Name, Region: c.Region, Account: c.Account}
	for _, role := range in.Roles {
		if role.RoleARN == c.Role {
			ref.AssumeRole = &role
		}
	}
	return ref
}

// HourlyRate is a price in US dollars for one cluster and one hour. It is written as text, such as "0.50".
type HourlyRate float64

const (
	// DefaultSurchargeRate is AWS's list price for extended support, $0.60, less that for standard support.
	DefaultSurchargeRate HourlyRate = 0.50
	// HoursPerMonth is the month of AWS's own price examples.
	HoursPerMonth = 730

	maxHourlyRate = 1000
)

// MarshalText implements encoding.TextMarshaler.
func (r HourlyRate) MarshalText() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(r), 'f', -1, 64), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *HourlyRate) UnmarshalText(data []byte) error {
	dollars, err := strconv.ParseFloat(string(data), 64)
	if inRange := dollars >= 0 && dollars <= maxHourlyRate; err != nil || !inRange {
		return fmt.Errorf("%.40q is not a rate; give US dollars an hour from 0 to %d, such as 0.50", data,
			maxHourlyRate)
	}
	*r = HourlyRate(dollars)
	return nil
}

// ClusterList is the result of ListClusters.
type ClusterList struct {
	ListedAt time.Time `json:"listedAt"`
	Regions  []string  `json:"regions"`
	// Accounts are those in which at least one region was read.
	Accounts []string `json:"accounts"`
	// Tags is the request's filter.
	Tags map[string][]string `json:"tags,omitempty"`
	// SurchargeRate is the hourly rate behind each MonthlySurcharge, in US dollars.
	SurchargeRate float64 `json:"surchargeRate"`
	// Clusters are sorted by account, region and name.
	Clusters []ListedCluster `json:"clusters"`
	Unread   []Unread        `json:"unread,omitempty"`
	// Calendar has the minors that EKS lists, oldest first.
	Calendar []MinorSupport `json:"calendar,omitempty"`
	// Notes are facts about the listing that do not make it incomplete.
	Notes []string `json:"notes,omitempty"`
}

// MayLackClusters reports whether a region or a cluster could not be read at all.
func (l *ClusterList) MayLackClusters() bool {
	for _, unread := range l.Unread {
		if unread.Part == "" {
			return true
		}
	}
	return false
}

// ListedCluster is one cluster of a ClusterList.
type ListedCluster struct {
	Name    string `json:"name"`
	Region  string `json:"region"`
	Account string `json:"account"`
	// Role is the ARN of the role that read it, or empty for the worker's own credentials.
	Role string `json:"role,omitempty"`
	// Status is EKS's, such as ACTIVE.
	Status  string  `json:"status"`
	Version Version `json:"version"`
	Support Support `json:"support"`
	// MonthlySurcharge is in US dollars. It is nil if the support status is unknown.
	MonthlySurcharge *float64 `json:"monthlySurcharge,omitempty"`
	// NodeImages covers managed node groups, and Addons managed add-ons. Each is nil if it could not be read.
	NodeImages *Lag              `json:"nodeImages,omitempty"`
	Addons     *Lag              `json:"addons,omitempty"`
	Owner      Owner             `json:"owner"`
	Tags       map[string]string `json:"tags,omitempty"`
	OpenRun    *OpenRun          `json:"openRun,omitempty"`
	// Expiry is set if the cluster has a ttl, with a timer in this Temporal namespace.
	Expiry *Expiry `json:"expiry,omitempty"`
	// Preview is the value of the cluster's PreviewTag.
	Preview string `json:"preview,omitempty"`
	// Next is set if the request asked for blockers.
	Next *NextMinor `json:"next,omitempty"`
	// Trimmed is set if tags, items or blockers were left out, so that the result fits in a payload. Counts stay.
	Trimmed bool `json:"trimmed,omitempty"`
}

// Key returns ACCOUNT/REGION/NAME, which no other cluster has.
func (c ListedCluster) Key() string { return c.Account + "/" + c.Region + "/" + c.Name }

// CanUpgrade reports whether the cluster is neither being created or deleted, nor failed.
func (c ListedCluster) CanUpgrade() bool { return c.Status == "ACTIVE" || c.Status == "UPDATING" }

// SupportStatus is where a minor is in EKS's calendar.
type SupportStatus string

// The support statuses.
const (
	SupportStandard SupportStatus = "standard"
	SupportExtended SupportStatus = "extended"
	SupportEnded    SupportStatus = "ended"
	// SupportUnknown means that the calendar could not be read, or lacks the minor.
	SupportUnknown SupportStatus = "unknown"
)

// MinorSupport is one minor in EKS's calendar. A date that EKS does not give is zero.
type MinorSupport struct {
	Version      Version       `json:"version"`
	Status       SupportStatus `json:"status"`
	Released     time.Time     `json:"released,omitzero"`
	StandardEnds time.Time     `json:"standardEnds,omitzero"`
	ExtendedEnds time.Time     `json:"extendedEnds,omitzero"`
}

// Support is one cluster's support.
type Support struct {
	Status SupportStatus `json:"status"`
	// Ends is when that status ends, or when support ended.
	Ends time.Time `json:"ends,omitzero"`
	// Policy is the cluster's upgrade policy: STANDARD or EXTENDED.
	Policy string `json:"policy"`
	// AutoUpgrade is the date from which EKS upgrades the control plane by itself, under that policy.
	AutoUpgrade time.Time `json:"autoUpgrade,omitzero"`
}

// Lag says how far a cluster's node images or add-ons are behind the latest for its minor.
type Lag struct {
	Total  int `json:"total"`
	Behind int `json:"behind"`
	// Unknown counts those that have nothing to be compared with, such as a custom AMI.
	Unknown int `json:"unknown,omitempty"`
	// Distance has the largest distance of each kind.
	Distance
	// Items are those that are behind or unknown.
	Items []LagItem `json:"items,omitempty"`
}

// Distance is how far something is behind.
type Distance struct {
	// Minors is how far a node group is behind its control plane.
	Minors int `json:"minors,omitempty"`
	// Days is the time between two image releases, if their names have dates.
	Days int `json:"days,omitempty"`
	// Versions counts an add-on's newer versions.
	Versions int `json:"versions,omitempty"`
}

// LagItem is one node group or add-on.
type LagItem struct {
	Name    string `json:"name"`
	Current string `json:"current"`
	// Latest is empty if EKS offers nothing to compare with.
	Latest string `json:"latest,omitempty"`
	Distance
}

// Owner is the tool whose tags a cluster has.
type Owner string

// The owners.
const (
	OwnerTerraform      Owner = "Terraform"
	OwnerEksctl         Owner = "eksctl"
	OwnerCloudFormation Owner = "CloudFormation"
	OwnerEksflow        Owner = "eksflow"
	OwnerUnknown        Owner = "unknown"
)

// OpenRun is an open run that may change a cluster.
type OpenRun struct {
	WorkflowID string `json:"workflowId"`
	Type       string `json:"type"`
	Phase      Phase  `json:"phase"`
}

// NextState is what a dry run of a cluster's next minor found.
type NextState string

// The states of a next minor.
const (
	NextReady   NextState = "ready"
	NextBlocked NextState = "blocked"
	// NextPartlyChecked means that nothing blocks so far, but a check of the cluster is left for the real run.
	NextPartlyChecked NextState = "partlyChecked"
	// NextNone means that the cluster is on the newest minor.
	NextNone NextState = "none"
	// NextNotChecked means that no plan was made.
	NextNotChecked NextState = "notChecked"
)

// NextMinor says what blocks a cluster's next minor.
type NextMinor struct {
	Version      Version   `json:"version,omitempty"`
	State        NextState `json:"state"`
	BlockerCount int       `json:"blockerCount,omitempty"`
	// Blockers are the first few.
	Blockers []Finding `json:"blockers,omitempty"`
}

// ListPart is a part of a cluster's row.
type ListPart string

// The parts that can be unread.
const (
	PartSupport    ListPart = "support"
	PartNodeImages ListPart = "nodeImages"
	PartAddons     ListPart = "addons"
	PartOpenRun    ListPart = "openRun"
	PartNext       ListPart = "next"
)

// Unread is something that could not be read: a region of an account, a cluster, or a part of a cluster's row.
type Unread struct {
	// Account is empty if the worker's own could not be told.
	Account string   `json:"account,omitempty"`
	Region  string   `json:"region,omitempty"`
	Cluster string   `json:"cluster,omitempty"`
	Part    ListPart `json:"part,omitempty"`
	// Reason may be left out of all but the first entries, so that the result fits in a payload.
	Reason string `json:"reason,omitempty"`
}

// Place returns ACCOUNT/REGION/CLUSTER, without what is not set.
func (u Unread) Place() string { return strings.Trim(u.Account+"/"+u.Region+"/"+u.Cluster, "/") }
