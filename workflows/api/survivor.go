package api

// AWSResourceKind is a kind of AWS resource that can outlive a cluster.
type AWSResourceKind string

// The kinds that a sweep deletes.
const (
	AWSInstance         AWSResourceKind = "instance"
	AWSLoadBalancer     AWSResourceKind = "load balancer"
	AWSTargetGroup      AWSResourceKind = "target group"
	AWSNetworkInterface AWSResourceKind = "network interface"
	AWSVolume           AWSResourceKind = "volume"
	AWSSecurityGroup    AWSResourceKind = "security group"
)

// The kinds that a teardown deletes if eksflow created them for the cluster, and their parts.
const (
	AWSVPC             AWSResourceKind = "VPC"
	AWSSubnet          AWSResourceKind = "subnet"
	AWSInternetGateway AWSResourceKind = "internet gateway"
	AWSNATGateway      AWSResourceKind = "NAT gateway"
	AWSAddress         AWSResourceKind = "Elastic IP address"
	AWSRouteTable      AWSResourceKind = "route table"
	AWSRoute           AWSResourceKind = "route"
	AWSRole            AWSResourceKind = "IAM role"
	AWSRolePolicy      AWSResourceKind = "inline policy"
	AWSAttachment      AWSResourceKind = "policy attachment"
	AWSInstanceProfile AWSResourceKind = "instance profile"
	AWSOIDCProvider    AWSResourceKind = "OIDC provider"
	AWSLaunchTemplate  AWSResourceKind = "launch template"
)

// The kinds that a teardown only lists.
const (
	AWSLogGroup      AWSResourceKind = "log group"
	AWSStack         AWSResourceKind = "CloudFormation stack"
	AWSSnapshot      AWSResourceKind = "snapshot"
	AWSEFSFileSystem AWSResourceKind = "EFS file system"
	AWSFSxFileSystem AWSResourceKind = "FSx file system"
	AWSOtherStorage  AWSResourceKind = "storage"
	AWSDNSRecord     AWSResourceKind = "DNS record"
)

// Survivor is a resource that still exists after a teardown.
type Survivor struct {
	Kind   AWSResourceKind `json:"kind"`
	ID     string          `json:"id"`
	Reason string          `json:"reason"`
	// Intended is false for a leak.
	Intended bool `json:"intended"`
	// NotChecked is set if eksflow could not tell whether it exists. Reason then says why.
	NotChecked bool `json:"notChecked,omitempty"`
}

// SameResource reports whether two entries name the same resource.
func (s Survivor) SameResource(other Survivor) bool { return s.Kind == other.Kind && s.ID == other.ID }

// String returns "KIND ID: REASON".
func (s Survivor) String() string { return string(s.Kind) + " " + s.ID + ": " + s.Reason }
