package plan

import (
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/spec"
)

// DNS is what may have records that point at the cluster's load balancers.
type DNS struct {
	// Hosts are the load balancers' own names.
	Hosts []string `json:"hosts,omitempty"`
	// Names are those that Ingresses, Services, Gateways and routes ask for.
	Names       []string        `json:"names,omitempty"`
	Controllers []DNSController `json:"controllers,omitempty"`
}

func (DNS) stable() any { return nil }

// DNSController is one external-dns.
type DNSController struct {
	Name     string        `json:"name"`
	Policy   string        `json:"policy"`
	Interval spec.Duration `json:"interval"`
	// Domains is empty if it looks at every zone.
	Domains []string `json:"domains,omitempty"`
}

// deletes is false under the policies upsert-only and create-only.
func (c DNSController) deletes() bool { return c.Policy == "sync" }

func (c DNSController) covers(name string) bool {
	return len(c.Domains) == 0 || slices.ContainsFunc(c.Domains, func(domain string) bool { return InZone(name, domain) })
}

// DNSName returns a name in lower case, with no dot at either end.
func DNSName(name string) string { return strings.ToLower(strings.Trim(name, ". ")) }

// InZone is true of a zone's own name, and of any below it.
func InZone(name, zone string) bool { return name == zone || strings.HasSuffix(name, "."+zone) }

// InUse is false if there is no record to look for.
func (d DNS) InUse() bool { return len(d.Hosts) > 0 && len(d.Names)+len(d.Controllers) > 0 }

// MayUse is true of a hosted zone that is worth reading.
func (d DNS) MayUse(zone string) bool {
	below := func(name string) bool { return InZone(name, zone) }
	return slices.ContainsFunc(d.Names, below) || slices.ContainsFunc(d.Controllers, func(c DNSController) bool {
		return c.covers(zone) || slices.ContainsFunc(c.Domains, below)
	})
}

// Interval is the longest that an external-dns takes to delete a record. It is zero if none would.
func (d DNS) Interval() (longest spec.Duration) {
	for _, controller := range d.Controllers {
		if controller.deletes() {
			longest = max(longest, controller.Interval)
		}
	}
	return longest
}

// Record is the survivor for a name that points at a load balancer. It is a leak if external-dns was to delete it.
func (d DNS) Record(name, target string) Survivor {
	if target == "" {
		return Staying(DNSRecord, name, "it points at a load balancer that the teardown deletes")
	}
	record := Staying(DNSRecord, name, "it points at "+target+", which the teardown deletes; delete or move the record")
	record.Intended = !slices.Contains(d.Names, name) ||
		!slices.ContainsFunc(d.Controllers, func(c DNSController) bool { return c.deletes() && c.covers(name) })
	return record
}

// dns leaves out the hosts of other tools' load balancers, whose records stay good.
func (r Remains) dns() DNS {
	dns := r.DNS
	dns.Hosts = nil
	for _, balancer := range r.servingBalancers() {
		dns.Hosts = append(dns.Hosts, DNSName(balancer.Name))
	}
	return dns
}

func (t *teardownPlanner) planDNS() {
	dns := t.remains.dns()
	if len(t.remains.Exposed) == 0 {
		return
	}
	for _, controller := range dns.Controllers {
		if !controller.deletes() && len(dns.Hosts) > 0 {
			t.find(Warning, "dns-records", controller.Name, "run it with --policy=sync first, or delete the records afterwards",
				"its policy is %s, so its records will point at deleted load balancers", controller.Policy)
		}
	}
	if dns.Interval() == 0 {
		return
	}
	var records []Field
	for _, found := range t.remains.Found {
		if found.Kind == DNSRecord && !found.Intended {
			records = append(records, Field{Path: string(DNSRecord) + " " + found.ID})
		}
	}
	change := Change{Title: "Give external-dns its interval of " + dns.Interval().String() + " to delete its records"}
	t.add(AwaitDNS.New(Resource{}, dns, change.With(records, maxListed)))
}
