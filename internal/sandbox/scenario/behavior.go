package scenario

import (
	"cmp"
	"time"
)

// DefaultBehavior returns the default of every field but InsightsRefresh, which follows Addon.
func DefaultBehavior() Behavior {
	return Behavior{
		ControlPlane:          &Duration{Duration: 3 * time.Second},
		NodeGroup:             &Duration{Duration: 2 * time.Second},
		Addon:                 &Duration{Duration: 500 * time.Millisecond},
		Config:                &Duration{Duration: 500 * time.Millisecond},
		Fargate:               &Duration{Duration: 500 * time.Millisecond},
		NodeBoot:              &Duration{},
		PodShutdown:           &Duration{},
		TerminationDelay:      &Duration{},
		ScaleDownStep:         &Duration{},
		Jitter:                new(0.0),
		StatusLag:             &Duration{Duration: time.Second},
		BusyAfterUpdate:       &Duration{},
		DrainTimeout:          &Duration{Duration: 15 * time.Second},
		ControllerDelay:       &Duration{},
		TokenLifetime:         &Duration{Duration: 15 * time.Minute},
		PageSize:              new(100),
		MaxNodeSkew:           new(3),
		ReplayTokens:          new(true),
		NodeGroupsSkipMinors:  new(true),
		CoreDNSEC2Annotation:  new(false),
		VPCCNIOneMinor:        new(true),
		NotFoundAsClientError: new(false),
		InsightsBlockUpgrade:  new(false),
		RollbackWindow:        &Duration{Duration: 168 * time.Hour},
		NodeGroupsGoBack:      new(true),
		FreeAddresses:         new(250),
		NATGateway:            &Duration{Duration: 2 * time.Second},
		RolePropagation:       &Duration{Duration: 2 * time.Second},
		EC2Propagation:        &Duration{},
	}
}

// Merge returns b with every field that over sets replaced by over's value.
func (b Behavior) Merge(over Behavior) Behavior {
	return Behavior{
		ControlPlane:          cmp.Or(over.ControlPlane, b.ControlPlane),
		NodeGroup:             cmp.Or(over.NodeGroup, b.NodeGroup),
		Addon:                 cmp.Or(over.Addon, b.Addon),
		Config:                cmp.Or(over.Config, b.Config),
		Fargate:               cmp.Or(over.Fargate, b.Fargate),
		CoreDNSEC2Annotation:  cmp.Or(over.CoreDNSEC2Annotation, b.CoreDNSEC2Annotation),
		InsightsRefresh:       cmp.Or(over.InsightsRefresh, b.InsightsRefresh),
		NodeBoot:              cmp.Or(over.NodeBoot, b.NodeBoot),
		PodShutdown:           cmp.Or(over.PodShutdown, b.PodShutdown),
		TerminationDelay:      cmp.Or(over.TerminationDelay, b.TerminationDelay),
		ScaleDownStep:         cmp.Or(over.ScaleDownStep, b.ScaleDownStep),
		Jitter:                cmp.Or(over.Jitter, b.Jitter),
		StatusLag:             cmp.Or(over.StatusLag, b.StatusLag),
		BusyAfterUpdate:       cmp.Or(over.BusyAfterUpdate, b.BusyAfterUpdate),
		DrainTimeout:          cmp.Or(over.DrainTimeout, b.DrainTimeout),
		ControllerDelay:       cmp.Or(over.ControllerDelay, b.ControllerDelay),
		TokenLifetime:         cmp.Or(over.TokenLifetime, b.TokenLifetime),
		PageSize:              cmp.Or(over.PageSize, b.PageSize),
		MaxNodeSkew:           cmp.Or(over.MaxNodeSkew, b.MaxNodeSkew),
		ReplayTokens:          cmp.Or(over.ReplayTokens, b.ReplayTokens),
		NodeGroupsSkipMinors:  cmp.Or(over.NodeGroupsSkipMinors, b.NodeGroupsSkipMinors),
		VPCCNIOneMinor:        cmp.Or(over.VPCCNIOneMinor, b.VPCCNIOneMinor),
		NotFoundAsClientError: cmp.Or(over.NotFoundAsClientError, b.NotFoundAsClientError),
		InsightsBlockUpgrade:  cmp.Or(over.InsightsBlockUpgrade, b.InsightsBlockUpgrade),
		RollbackWindow:        cmp.Or(over.RollbackWindow, b.RollbackWindow),
		NodeGroupsGoBack:      cmp.Or(over.NodeGroupsGoBack, b.NodeGroupsGoBack),
		FreeAddresses:         cmp.Or(over.FreeAddresses, b.FreeAddresses),
		NATGateway:            cmp.Or(over.NATGateway, b.NATGateway),
		RolePropagation:       cmp.Or(over.RolePropagation, b.RolePropagation),
		EC2Propagation:        cmp.Or(over.EC2Propagation, b.EC2Propagation),
	}
}
