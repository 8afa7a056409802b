package controllers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/route53"
	route53types "github.com/aws/aws-sdk-go-v2/service/route53/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// hostnameAnnotations holds the annotation's key with its old and its new prefix.
var hostnameAnnotations = []string{"external-dns.alpha.kubernetes.io/hostname", "external-dns.kubernetes.io/hostname"}

// externalDNS maintains Route 53 records for load balancers. It has no finalizer. Each pod syncs when it starts and
// then once per interval, so records leak if the pod is deleted less than an interval after their Service.
type externalDNS struct {
	Cluster
	route53 *route53.Client
	pods    func() []*corev1.Pod
	nextRun map[types.UID]time.Time
}

// dnsTarget is the load balancer that a DNS name should point to, and the object that requests the name.
type dnsTarget struct {
	hostname, resource string
}

func newExternalDNS(c Cluster, pods func() []*corev1.Pod) *externalDNS {
	api := route53.NewFromConfig(c.Moto.Config(c.Account, c.Region))
	return &externalDNS{Cluster: c, route53: api, pods: pods, nextRun: map[types.UID]time.Time{}}
}

func (e *externalDNS) reconcile(ctx context.Context) (err error) {
	for _, pod := range e.pods() {
		interval, parseErr := time.ParseDuration(flagValue(pod, "interval", "1m"))
		if parseErr != nil {
			return parseErr
		}
		if time.Now().After(e.nextRun[pod.UID]) {
			e.nextRun[pod.UID] = time.Now().Add(interval)
			err = errors.Join(err, e.runOnce(ctx, pod))
		}
	}
	return err
}

func (e *externalDNS) runOnce(ctx context.Context, pod *corev1.Pod) error {
	wanted, err := e.listDesiredNames(ctx)
	if err != nil {
		return err
	}
	zones, err := e.route53.ListHostedZones(ctx, &route53.ListHostedZonesInput{})
	if err != nil {
		return err
	}
	filters := flagValues(pod, "domain-filter")
	for _, zone := range zones.HostedZones {
		if len(filters) == 0 || slices.ContainsFunc(filters, func(domain string) bool {
			return isInDomain(*zone.Name, domain)
		}) {
			err = errors.Join(err, e.syncZone(ctx, pod, zone, wanted))
		}
	}
	return err
}

func toFQDN(name string) string { return strings.TrimSuffix(strings.TrimSpace(name), ".") + "." }

func isInDomain(name, domain string) bool {
	return strings.HasSuffix("."+toFQDN(name), "."+toFQDN(domain))
}

// listDesiredNames returns the DNS names of the Services and Ingresses that have a load balancer.
func (e *externalDNS) listDesiredNames(ctx context.Context) (map[string]dnsTarget, error) {
	wanted := map[string]dnsTarget{}
	add := func(kind string, o metav1.Object, hostname string, names []string) {
		for _, key := range hostnameAnnotations {
			names = append(names, strings.Split(o.GetAnnotations()[key], ",")...)
		}
		for _, name := range names {
			if name != "" {
				wanted[toFQDN(name)] = dnsTarget{hostname, kind + "/" + o.GetNamespace() + "/" + o.GetName()}
			}
		}
	}
	services, err := e.Client.CoreV1().Services("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, service := range services.Items {
		for _, balancer := range service.Status.LoadBalancer.Ingress {
			add("service", &service, balancer.Hostname, nil)
		}
	}
	ingresses, err := e.Client.NetworkingV1().Ingresses("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, ingress := range ingresses.Items {
		var hosts []string
		for _, rule := range ingress.Spec.Rules {
			hosts = append(hosts, rule.Host)
		}
		for _, balancer := range ingress.Status.LoadBalancer.Ingress {
			add("ingress", &ingress, balancer.Hostname, hosts)
		}
	}
	return wanted, nil
}

// syncZone creates an alias record for each name that has none, with a TXT record that names its owner. With
// --policy=sync it also deletes its own records that are no longer requested.
func (e *externalDNS) syncZone(
	ctx context.Context, pod *corev1.Pod, zone route53types.HostedZone, wanted map[string]dnsTarget,
) error {
	listed, err := e.route53.ListResourceRecordSets(ctx, &route53.ListResourceRecordSetsInput{HostedZoneId: zone.Id})
	if err != nil {
		return err
	}
	policy := flagValue(pod, "policy", "sync")
	heritage := `"heritage=external-dns,external-dns/owner=` + flagValue(pod, "txt-owner-id", "default") + ","
	addresses, owners := indexRecords(listed.ResourceRecordSets, heritage)
	for name, owner := range owners {
		address, exists := addresses[name]
		if _, stays := wanted[name]; exists && !stays && policy == "sync" {
			err = errors.Join(err, e.changeRecords(ctx, zone, route53types.ChangeActionDelete, address, owner))
		}
	}
	for name, target := range wanted {
		address, owner := recordsFor(name, target, heritage)
		live, exists := addresses[name]
		_, owned := owners[name]
		moved := owned && live.AliasTarget != nil && toFQDN(*live.AliasTarget.DNSName) != toFQDN(target.hostname)
		if isInDomain(name, *zone.Name) && (!exists || moved && policy != "create-only") {
			err = errors.Join(err, e.changeRecords(ctx, zone, route53types.ChangeActionUpsert, address, owner))
		}
	}
	return err
}

type recordSet = route53types.ResourceRecordSet

// ownerPrefix turns a record's name into that of the TXT record that names its owner.
const ownerPrefix = "a-"

// indexRecords returns a zone's address records, and the TXT records of one owner, both by the address's name.
func indexRecords(records []recordSet, heritage string) (addresses, owners map[string]recordSet) {
	addresses = map[string]recordSet{}
	owners = map[string]recordSet{}
	for _, record := range records {
		switch {
		case record.Type == route53types.RRTypeA, record.Type == route53types.RRTypeCname:
			addresses[*record.Name] = record
		case record.Type == route53types.RRTypeTxt && len(record.ResourceRecords) > 0:
			if strings.HasPrefix(*record.ResourceRecords[0].Value, heritage) {
				owners[strings.TrimPrefix(*record.Name, ownerPrefix)] = record
			}
		}
	}
	return addresses, owners
}

func recordsFor(name string, target dnsTarget, heritage string) (address, owner recordSet) {
	const balancerZone = "Z26RNL4JYFTOTI" // moto accepts any ID
	address = recordSet{Name: &name, Type: route53types.RRTypeA, AliasTarget: &route53types.AliasTarget{
		DNSName: new(toFQDN(target.hostname)), HostedZoneId: new(balancerZone), EvaluateTargetHealth: true,
	}}
	owner = recordSet{
		Name: new(ownerPrefix + name), Type: route53types.RRTypeTxt, TTL: new(int64(300)),
		ResourceRecords: []route53types.ResourceRecord{
			{Value: new(fmt.Sprintf(`%sexternal-dns/resource=%s"`, heritage, target.resource))},
		},
	}
	return address, owner
}

func (e *externalDNS) changeRecords(
	ctx context.Context, zone route53types.HostedZone, action route53types.ChangeAction, address, owner recordSet,
) error {
	_, err := e.route53.ChangeResourceRecordSets(ctx, &route53.ChangeResourceRecordSetsInput{
		HostedZoneId: zone.Id,
		ChangeBatch: &route53types.ChangeBatch{Changes: []route53types.Change{
			{Action: action, ResourceRecordSet: &address}, {Action: action, ResourceRecordSet: &owner},
		}},
	})
	if err != nil {
		return err
	}
	operation := "UpsertRecord"
	if action == route53types.ChangeActionDelete {
		operation = "DeleteRecord"
	}
	e.recordEvent(operation, strings.TrimSuffix(*address.Name, "."))
	return nil
}
