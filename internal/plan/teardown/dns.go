package teardown

import (
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// DNS describes the DNS records that may point at the cluster's load balancers.
type DNS struct {
	// Hosts are the load balancers' own names.
	Hosts []string `json:"hosts,omitempty"`
	// Names are those that Ingresses, Services, Gateways and routes ask for.
	Names       []string        `json:"names,omitempty"`
	Controllers []DNSController `json:"controllers,omitempty"`
}

// Stable omits everything, since host names change and the action only waits.
func (DNS) Stable() any { return nil }

// DNSController is one external-dns deployment.
type DNSController struct {
	Name     string       `json:"name"`
	Policy   string       `json:"policy"`
	Interval api.Duration `json:"interval"`
	// Domains is empty if it manages every zone.
	Domains []string `json:"domains,omitempty"`
}

// deletesRecords reports whether the policy deletes records, which upsert-only and create-only do not.
func (c DNSController) deletesRecords() bool { return c.Policy == "sync" }

func (c DNSController) manages(name string) bool {
	return len(c.Domains) == 0 || slices.ContainsFunc(c.Domains, func(domain string) bool {
		return InZone(name, domain)
	})
}

// NormalizeDNSName returns a name in lower case, with no dot at either end.
func NormalizeDNSName(name string) string { return strings.ToLower(strings.Trim(name, ". ")) }

// InZone reports whether a name is a zone's apex or one of its subdomains.
func InZone(name, zone string) bool { return name == zone || strings.HasSuffix(name, "."+zone) }

// InUse reports whether there may be records to look for.
func (d DNS) InUse() bool { return len(d.Hosts) > 0 && len(d.Names)+len(d.Controllers) > 0 }

// MayUseZone reports whether a hosted zone may have such records.
func (d DNS) MayUseZone(zone string) bool {
	below := func(name string) bool { return InZone(name, zone) }
	return slices.ContainsFunc(d.Names, below) || slices.ContainsFunc(d.Controllers, func(c DNSController) bool {
		return c.manages(zone) || slices.ContainsFunc(c.Domains, below)
	})
}

// Interval returns the longest time that an external-dns takes to delete a record. It is zero if none deletes records.
func (d DNS) Interval() (longest api.Duration) {
	for _, controller := range d.Controllers {
		if controller.deletesRecords() {
			longest = max(longest, controller.Interval)
		}
	}
	return longest
}

// RecordSurvivor returns the survivor for a name that points at a load balancer. It is a leak if
// external-dns should have deleted it.
func (d DNS) RecordSurvivor(name, target string) api.Survivor {
	if target == "" {
		return plan.NewIntendedSurvivor(api.AWSDNSRecord, name,
			"it points at a load balancer that the teardown deletes")
	}
	record := plan.NewIntendedSurvivor(api.AWSDNSRecord, name,
		"it points at "+target+", which the teardown deletes; delete or move the record")
	record.Intended = !slices.Contains(d.Names, name) ||
		!slices.ContainsFunc(d.Controllers, func(c DNSController) bool { return c.deletesRecords() && c.manages(name) })
	return record
}

// affectedDNS returns the DNS state without other tools' load balancers, whose records stay valid.
func (r State) affectedDNS() DNS {
	dns := r.DNS
	dns.Hosts = nil
	for _, balancer := range r.loadBalancersInUse() {
		dns.Hosts = append(dns.Hosts, NormalizeDNSName(balancer.Name))
	}
	return dns
}

func (t *planner) planDNS() {
	dns := t.state.affectedDNS()
	if len(t.state.LoadBalancerOwners) == 0 {
		return
	}
	for _, controller := range dns.Controllers {
		if !controller.deletesRecords() && len(dns.Hosts) > 0 {
			t.Findingf(api.SeverityWarning, "dns-records", controller.Name,
				"run it with --policy=sync first, or delete the records afterwards",
				"its policy is %s, so its records will point at deleted load balancers", controller.Policy)
		}
	}
	if dns.Interval() == 0 {
		return
	}
	var records []api.FieldChange
	for _, found := range t.state.FoundRelated {
		if found.Kind == api.AWSDNSRecord && !found.Intended {
			records = append(records, api.FieldChange{Path: string(api.AWSDNSRecord) + " " + found.ID})
		}
	}
	change := api.Change{
		Title: "Give external-dns its interval of " + dns.Interval().String() + " to delete its records",
	}
	t.Add(AwaitDNS.New(api.Resource{}, dns, plan.WithFields(change, records, maxFields)))
}
