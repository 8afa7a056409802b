package catalog

import (
	"fmt"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

var patches = map[string]string{
	"1.29": "1.29.15", "1.30": "1.30.14", "1.31": "1.31.4", "1.32": "1.32.3", "1.33": "1.33.4", "1.34": "1.34.3",
	"1.35": "1.35.9", "1.36": "1.36.5", "1.37": "1.37.1",
}

// The dates that matter are four years later than AWS's, so that every minor that can run here stays supported. AWS's
// dates for 1.37 are unconfirmed.
var defaultCalendar = []scenario.Version{
	{Version: "1.37", Status: "STANDARD_SUPPORT", StandardEnds: "2031-12-01", ExtendedEnds: "2032-12-01"},
	{Version: "1.36", Status: "STANDARD_SUPPORT", StandardEnds: "2031-08-02", ExtendedEnds: "2032-08-02"},
	{Version: "1.35", Status: "STANDARD_SUPPORT", StandardEnds: "2031-03-27", ExtendedEnds: "2032-03-27"},
	{Version: "1.34", Status: "STANDARD_SUPPORT", StandardEnds: "2030-12-02", ExtendedEnds: "2031-12-02"},
	{Version: "1.33", Status: "STANDARD_SUPPORT", StandardEnds: "2030-07-29", ExtendedEnds: "2031-07-29"},
	{Version: "1.32", Status: "EXTENDED_SUPPORT", StandardEnds: "2026-03-23", ExtendedEnds: "2031-03-23"},
	{Version: "1.31", Status: "EXTENDED_SUPPORT", StandardEnds: "2025-11-26", ExtendedEnds: "2030-11-26"},
	{Version: "1.30", Status: "UNSUPPORTED", StandardEnds: "2025-07-23", ExtendedEnds: "2026-07-23"},
	{Version: "1.29", Status: "UNSUPPORTED", StandardEnds: "2025-03-23", ExtendedEnds: "2026-03-23"},
}

// From 1.35, the builds are ones that users' public configurations name. Which minors each runs on, and which is the
// default, is unconfirmed.
var defaultAddons = []scenario.CatalogAddon{
	{Name: "vpc-cni", Versions: []scenario.CatalogVersion{
		addonVersion("v1.17.1-eksbuild.1", 29, 31, 29, 30),
		addonVersion("v1.18.3-eksbuild.3", 29, 33, 31),
		addonVersion("v1.18.6-eksbuild.1", 29, 33),
		addonVersion("v1.19.2-eksbuild.1", 29, 34, 32),
		addonVersion("v1.19.5-eksbuild.1", 29, 34, 33),
		addonVersion("v1.19.6-eksbuild.7", 29, 34),
		addonVersion("v1.20.4-eksbuild.9", 29, 34),
		addonVersion("v1.20.4-eksbuild.10", 29, 34),
		addonVersion("v1.21.1-eksbuild.1", 30, 36, 34, 35),
		addonVersion("v1.21.1-eksbuild.3", 30, 36),
		addonVersion("v1.22.4-eksbuild.3", 35, 37, 36),
		addonVersion("v1.23.2-eksbuild.1", 35, 37, 37),
		addonVersion("v1.23.2-eksbuild.10", 35, 37),
	}},
	{Name: "coredns", Versions: []scenario.CatalogVersion{
		addonVersion("v1.11.1-eksbuild.8", 29, 31, 29, 30),
		addonVersion("v1.11.3-eksbuild.1", 29, 32, 31),
		addonVersion("v1.11.4-eksbuild.2", 29, 33, 32),
		addonVersion("v1.11.4-eksbuild.9", 29, 33),
		addonVersion("v1.11.4-eksbuild.10", 29, 33),
		addonVersion("v1.12.1-eksbuild.2", 33, 34, 33),
		addonVersion("v1.12.3-eksbuild.1", 33, 35, 34),
		addonVersion("v1.12.4-eksbuild.9", 33, 35),
		addonVersion("v1.12.4-eksbuild.10", 33, 35),
		addonVersion("v1.13.2-eksbuild.1", 35, 36, 35),
		addonVersion("v1.13.2-eksbuild.21", 35, 36),
		addonVersion("v1.14.3-eksbuild.3", 36, 37, 36),
		addonVersion("v1.14.7-eksbuild.11", 36, 37, 37),
		addonVersion("v1.14.7-eksbuild.35", 36, 37),
	}},
	{Name: "kube-proxy", Versions: []scenario.CatalogVersion{
		addonVersion("v1.29.0-eksbuild.1", 29, 31, 29),
		addonVersion("v1.30.0-eksbuild.3", 30, 32, 30),
		addonVersion("v1.31.2-eksbuild.3", 31, 33, 31),
		addonVersion("v1.31.10-eksbuild.9", 31, 33),
		addonVersion("v1.31.10-eksbuild.10", 31, 33),
		addonVersion("v1.32.0-eksbuild.2", 32, 34, 32),
		addonVersion("v1.32.6-eksbuild.12", 32, 34),
		addonVersion("v1.33.0-eksbuild.2", 33, 35, 33),
		addonVersion("v1.33.3-eksbuild.9", 33, 35),
		addonVersion("v1.33.3-eksbuild.10", 33, 35),
		addonVersion("v1.34.0-eksbuild.2", 34, 36, 34),
		addonVersion("v1.34.1-eksbuild.2", 34, 36),
		addonVersion("v1.35.0-eksbuild.2", 35, 37, 35),
		addonVersion("v1.35.3-eksbuild.21", 35, 37),
		addonVersion("v1.36.0-eksbuild.14", 36, 37, 36),
		addonVersion("v1.36.0-eksbuild.45", 36, 37),
		addonVersion("v1.37.0-eksbuild.34", 37, 37, 37),
	}},
	{Name: "aws-ebs-csi-driver", Versions: []scenario.CatalogVersion{
		addonVersion("v1.35.0-eksbuild.1", 29, 31, 29, 30),
		addonVersion("v1.38.1-eksbuild.2", 29, 32, 31),
		addonVersion("v1.44.0-eksbuild.1", 29, 33, 32),
		addonVersion("v1.48.0-eksbuild.2", 29, 34, 33),
		addonVersion("v1.51.1-eksbuild.1", 29, 35, 34),
		addonVersion("v1.53.0-eksbuild.1", 29, 36, 35),
		addonVersion("v1.66.0-eksbuild.1", 35, 37, 36),
		addonVersion("v1.67.2-eksbuild.1", 35, 37, 37),
	}},
	{Name: "eks-pod-identity-agent", Versions: []scenario.CatalogVersion{
		addonVersion("v1.3.4-eksbuild.1", 29, 33, 29, 30, 31, 32),
		addonVersion("v1.3.8-eksbuild.2", 29, 35, 33, 34),
		addonVersion("v1.3.10-eksbuild.1", 29, 36, 35),
		addonVersion("v1.4.0-eksbuild.3", 35, 37, 36, 37),
		addonVersion("v1.4.1-eksbuild.3", 35, 37),
	}},
	{Name: "metrics-server", Versions: []scenario.CatalogVersion{
		addonVersion("v0.7.2-eksbuild.1", 29, 33, 29, 30, 31, 32),
		addonVersion("v0.8.0-eksbuild.2", 31, 36, 33, 34, 35),
		addonVersion("v0.8.0-eksbuild.9", 31, 36),
		addonVersion("v0.8.0-eksbuild.10", 31, 36),
		addonVersion("v0.9.0-eksbuild.1", 35, 37, 36, 37),
	}},
}

// addonVersion returns an add-on version that runs on the Kubernetes minors from first to last.
func addonVersion(version string, first, last int, defaultFor ...int) scenario.CatalogVersion {
	v := scenario.CatalogVersion{Version: version}
	for minor := first; minor <= last; minor++ {
		v.Kubernetes = append(v.Kubernetes, fmt.Sprintf("1.%d", minor))
	}
	for _, minor := range defaultFor {
		v.DefaultFor = append(v.DefaultFor, fmt.Sprintf("1.%d", minor))
	}
	return v
}
