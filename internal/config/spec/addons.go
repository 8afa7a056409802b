package spec

import (
	"encoding/json"

	"github.com/eksflow/eksflow/workflows/api"
)

// HasAddonSettings reports whether there is a setting to send.
func HasAddonSettings(a api.AddonSettings) bool {
	return IsGiven(a.ConfigurationValues) || a.ServiceAccountRoleARN != "" || a.PodIdentityAssociations != nil
}

// AddonConfiguration returns the configuration values as the text that EKS takes, or "" if there are none.
func AddonConfiguration(a api.AddonSettings) string {
	var asText string
	if json.Unmarshal(a.ConfigurationValues, &asText) == nil {
		return asText
	}
	return string(a.ConfigurationValues)
}
