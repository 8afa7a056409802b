package sweep

import (
	"context"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	"github.com/aws/aws-sdk-go-v2/service/route53/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// findDNSRecords returns the Route 53 records that point at a cluster's load balancers. A name that cannot be looked
// up there is returned as not checked.
func findDNSRecords(ctx context.Context, session *aws.Session, dns teardown.DNS) []api.Survivor {
	if !dns.InUse() {
		return nil
	}
	zones, err := listHostedZones(ctx, session)
	var records []api.Survivor
	var searched []string
	for i := 0; i < len(zones) && err == nil; i++ {
		if zone := normalizeName(zones[i].Name); dns.MayUseZone(zone) {
			var inZone []api.Survivor
			inZone, err = listRecords(ctx, session, zones[i], dns)
			records = append(records, inZone...)
			searched = append(searched, zone)
		}
	}
	if err != nil && len(dns.Names) == 0 {
		return append(records, notChecked(dns.RecordSurvivor("of any name", ""), err))
	}
	for _, name := range dns.Names {
		switch {
		case err != nil:
			records = append(records, notChecked(dns.RecordSurvivor(name, ""), err))
		case !slices.ContainsFunc(searched, func(zone string) bool { return teardown.InZone(name, zone) }):
			records = append(records,
				plan.UncheckedSurvivor(dns.RecordSurvivor(name, ""), "its zone is not in this account's Route 53"))
		}
	}
	return records
}

func listHostedZones(ctx context.Context, session *aws.Session) ([]types.HostedZone, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	pages := route53.NewListHostedZonesPaginator(route53.NewFromConfig(session.Config()),
		&route53.ListHostedZonesInput{})
	return aws.AllPages(ctx, pages, func(page *route53.ListHostedZonesOutput) []types.HostedZone {
		return page.HostedZones
	})
}

func listRecords(
	ctx context.Context, session *aws.Session, zone types.HostedZone, dns teardown.DNS,
) ([]api.Survivor, error) {
	input := &route53.ListResourceRecordSetsInput{HostedZoneId: zone.Id}
	pages := route53.NewListResourceRecordSetsPaginator(route53.NewFromConfig(session.Config()), input)
	return aws.AllPages(ctx, pages, func(page *route53.ListResourceRecordSetsOutput) (records []api.Survivor) {
		for _, set := range page.ResourceRecordSets {
			if target := recordTarget(set); slices.Contains(dns.Hosts, target) {
				records = append(records, dns.RecordSurvivor(normalizeName(set.Name), target))
			}
		}
		return records
	})
}

// recordTarget returns the host name that an alias or a CNAME points at.
func recordTarget(set types.ResourceRecordSet) string {
	switch {
	case set.AliasTarget != nil:
		return strings.TrimPrefix(normalizeName(set.AliasTarget.DNSName), "dualstack.")
	case set.Type == types.RRTypeCname && len(set.ResourceRecords) > 0:
		return strings.TrimPrefix(normalizeName(set.ResourceRecords[0].Value), "dualstack.")
	}
	return ""
}

// normalizeName removes Route 53's trailing dot, and unescapes a wildcard.
func normalizeName(name *string) string {
	return teardown.NormalizeDNSName(strings.Replace(awssdk.ToString(name), `\052`, "*", 1))
}

// DNSWait waits for external-dns to delete the records of deleted load balancers.
type DNSWait struct {
	DNS teardown.DNS

	remaining []string
	nextRead  time.Time
}

// Poll returns a problem.NotYet while records remain, until external-dns has had its interval. The teardown's result
// lists the records that remain after that.
func (w *DNSWait) Poll(ctx context.Context, session *aws.Session, elapsed time.Duration) error {
	interval := time.Duration(w.DNS.Interval())
	// Allow for a sync that has just started to end, and for the next one too.
	if elapsed > interval+max(interval/4, 3*time.Second) {
		return nil
	}
	if time.Now().After(w.nextRead) {
		w.remaining = nil
		for _, record := range findDNSRecords(ctx, session, w.DNS) {
			w.remaining = append(w.remaining, record.ID)
		}
		w.nextRead = time.Now().Add(interval / 6) // Route 53 allows an account five calls per second.
	}
	if len(w.remaining) == 0 {
		return nil
	}
	return problem.Await("external-dns to delete %s", text.JoinFirst(w.remaining, 3))
}
