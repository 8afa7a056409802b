package preflight

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	netutils "k8s.io/utils/net"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	addressFormatName = "address-format"
	// strictAddresses is the first API server that rejects leading zeros, and host bits in a CIDR.
	strictAddresses api.Version = 36
)

func turnsOnStrictAddresses(scope plan.PreflightScope) bool { return crosses(scope, strictAddresses) }

// podAddressFormatCheck blocks, since each new pod is validated.
var podAddressFormatCheck = check{
	name: addressFormatName, applies: turnsOnStrictAddresses,
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		workloads, err := s.listOutdatedWorkloads(ctx)
		var findings []api.Finding
		for _, w := range workloads {
			if w.sloppyAddress != "" {
				findings = append(findings, newFinding(w.severity(), w.String(),
					"write it as "+netutils.ParseIPSloppy(w.sloppyAddress).String(),
					"its hostAliases or dnsConfig has the address %s, so %s will not create its pods",
					w.sloppyAddress, strictAddresses))
			}
		}
		return notCheckedIfDenied(findings, err, "the addresses in other workloads")
	},
}

// networkAddressFormatCheck warns, since a stored object keeps its values.
var networkAddressFormatCheck = check{
	name: addressFormatName, applies: turnsOnStrictAddresses,
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		client, err := s.kube()
		if err != nil {
			return nil, err
		}
		var findings []api.Finding
		err = kube.Each(ctx, client.Typed().CoreV1().Services("").List, metav1.ListOptions{},
			func(service *corev1.Service) {
				findings = append(findings, checkStoredAddresses(workload{"Service", service.Namespace, service.Name},
					service.Spec.ExternalIPs, service.Spec.LoadBalancerSourceRanges)...)
			})
		if err == nil {
			err = kube.Each(ctx, client.Typed().NetworkingV1().NetworkPolicies("").List, metav1.ListOptions{},
				func(policy *networkingv1.NetworkPolicy) {
					id := workload{"NetworkPolicy", policy.Namespace, policy.Name}
					findings = append(findings, checkStoredAddresses(id, nil, policyCIDRs(policy.Spec))...)
				})
		}
		return notCheckedIfDenied(findings, err, "the addresses in Services and NetworkPolicies")
	},
}

func isSloppyIP(ip string) bool {
	return netutils.ParseIPSloppy(ip) != nil && len(validation.IsValidIPForLegacyField(nil, ip, true, nil)) > 0
}

func policyCIDRs(spec networkingv1.NetworkPolicySpec) (cidrs []string) {
	var peers []networkingv1.NetworkPolicyPeer
	for _, rule := range spec.Ingress {
		peers = append(peers, rule.From...)
	}
	for _, rule := range spec.Egress {
		peers = append(peers, rule.To...)
	}
	for _, peer := range peers {
		if block := peer.IPBlock; block != nil {
			cidrs = append(append(cidrs, block.CIDR), block.Except...)
		}
	}
	return cidrs
}

func checkStoredAddresses(object workload, ips, cidrs []string) []api.Finding {
	sloppy := slices.DeleteFunc(slices.Clone(ips), func(ip string) bool { return !isSloppyIP(ip) })
	for _, cidr := range cidrs {
		// A Service's source ranges may have spaces around them.
		if cidr = strings.TrimSpace(cidr); len(validation.IsValidCIDRForLegacyField(nil, cidr, true, nil)) > 0 {
			sloppy = append(sloppy, cidr)
		}
	}
	if len(sloppy) == 0 {
		return nil
	}
	return []api.Finding{newFinding(api.SeverityWarning, object.String(),
		"in its manifest, drop leading zeros, and write each CIDR with its network's address, as in 10.0.0.0/24",
		"it keeps working, but from %s it cannot be created again with %s", strictAddresses,
		listNames("value", sloppy))}
}
