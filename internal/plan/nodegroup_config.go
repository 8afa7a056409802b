package plan

import (
	"cmp"

	"github.com/eksflow/eksflow/workflows/api"
)

// ConfigAfter returns a group's configuration once want is applied, with its desired size kept within the new limits.
func ConfigAfter(have, want api.NodeConfig) api.NodeConfig {
	if want.UpdateConfig.MaxUnavailable != nil || want.UpdateConfig.MaxUnavailablePercentage != nil {
		have.UpdateConfig.MaxUnavailable = nil
		have.UpdateConfig.MaxUnavailablePercentage = nil
	}
	end := Overlay(have, want)
	end.ScalingConfig = ScalingWithDefaults(end.ScalingConfig)
	return end
}

// ScalingWithDefaults fills in omitted sizes, and keeps the desired size within the limits.
func ScalingWithDefaults(s api.Scaling) api.Scaling {
	desired := *cmp.Or(s.DesiredSize, s.MinSize, new(int32(2)))
	most := *cmp.Or(s.MaxSize, new(max(desired, 1)))
	least := *cmp.Or(s.MinSize, new(min(desired, most, 1)))
	return api.Scaling{
		MinSize: &least, MaxSize: new(max(most, least)), DesiredSize: new(max(min(desired, most), least)),
	}
}

// ConfigDiff lists what applying want would change.
func ConfigDiff(want, have api.NodeConfig) []api.FieldChange {
	return Diff(ConfigAfter(have, want), have)
}
