package spec

import "strings"

// partitions are those other than aws, each with the start of its regions' names.
var partitions = []struct{ name, regionPrefix string }{
	{"aws-cn", "cn-"}, {"aws-us-gov", "us-gov-"}, {"aws-iso", "us-iso-"}, {"aws-iso-b", "us-isob-"},
	{"aws-iso-e", "eu-isoe-"}, {"aws-iso-f", "us-isof-"}, {"aws-eusc", "eusc-"},
}

// PartitionOf returns a region's partition, for an ARN that is written without calling AWS.
func PartitionOf(region string) string {
	for _, partition := range partitions {
		if strings.HasPrefix(region, partition.regionPrefix) {
			return partition.name
		}
	}
	return "aws"
}
