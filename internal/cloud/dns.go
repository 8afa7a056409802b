package cloud

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	"github.com/aws/aws-sdk-go-v2/service/route53/types"

	"github.com/eksflow/eksflow/internal/plan"
)

// DNSRecords returns the records in Route 53 that point at a cluster's load balancers.
// A name that it cannot look up there is returned as not checked.
func (s *Session) DNSRecords(ctx context.Context, dns plan.DNS) []plan.Survivor {
	if !dns.InUse() {
		return nil
	}
	zones, err := s.hostedZones(ctx)
	var records []plan.Survivor
	var searched []string
	for i := 0; i < len(zones) && err == nil; i++ {
		if zone := dnsName(zones[i].Name); dns.MayUse(zone) {
			var some []plan.Survivor
			some, err = s.recordsIn(ctx, zones[i], dns)
			records, searched = append(records, some...), append(searched, zone)
		}
	}
	if err != nil && len(dns.Names) == 0 {
		return append(records, notChecked(dns.Record("of any name", ""), err))
	}
	for _, name := range dns.Names {
		switch {
		case err != nil:
			records = append(records, notChecked(dns.Record(name, ""), err))
		case !slices.ContainsFunc(searched, func(zone string) bool { return plan.InZone(name, zone) }):
			records = append(records, dns.Record(name, "").Unchecked("its zone is not in this account's Route 53"))
		}
	}
	return records
}

func (s *Session) hostedZones(ctx context.Context) ([]types.HostedZone, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	pages := route53.NewListHostedZonesPaginator(route53.NewFromConfig(s.config), &route53.ListHostedZonesInput{})
	return all(ctx, pages, func(page *route53.ListHostedZonesOutput) []types.HostedZone { return page.HostedZones })
}

func (s *Session) recordsIn(ctx context.Context, zone types.HostedZone, dns plan.DNS) ([]plan.Survivor, error) {
	input := &route53.ListResourceRecordSetsInput{HostedZoneId: zone.Id}
	pages := route53.NewListResourceRecordSetsPaginator(route53.NewFromConfig(s.config), input)
	return all(ctx, pages, func(page *route53.ListResourceRecordSetsOutput) (records []plan.Survivor) {
		for _, set := range page.ResourceRecordSets {
			if target := targetOf(set); slices.Contains(dns.Hosts, target) {
				records = append(records, dns.Record(dnsName(set.Name), target))
			}
		}
		return records
	})
}

// targetOf returns the host name that an alias or a CNAME points at.
func targetOf(set types.ResourceRecordSet) string {
	switch {
	case set.AliasTarget != nil:
		return strings.TrimPrefix(dnsName(set.AliasTarget.DNSName), "dualstack.")
	case set.Type == types.RRTypeCname && len(set.ResourceRecords) > 0:
		return strings.TrimPrefix(dnsName(set.ResourceRecords[0].Value), "dualstack.")
	}
	return ""
}

// dnsName undoes Route 53's final dot, and its escape for a wildcard.
func dnsName(name *string) string {
	return plan.DNSName(strings.Replace(aws.ToString(name), `\052`, "*", 1))
}
