package scenario

// FaultKind is a type of injected failure.
type FaultKind string

// Faults in a call to AWS.
const (
	// Error answers with Status, Code and Message and does nothing.
	Error FaultKind = "error"
	// Throttle answers 429 ThrottlingException.
	Throttle FaultKind = "throttle"
	// Reset breaks the connection before the call takes effect.
	Reset FaultKind = "reset"
	// Hold keeps a call waiting, before it takes effect, until the fault is
	// removed. If the caller hangs up first, it never takes effect.
	Hold FaultKind = "hold"
	// LoseReply lets the call take effect, then breaks the connection.
	LoseReply FaultKind = "loseReply"
	// HangReply lets the call take effect, then withholds the reply until the
	// caller hangs up or the fault is removed.
	HangReply FaultKind = "hangReply"
)

// Faults in the background operation that a call to AWS starts.
const (
	// FailOperation ends the operation as failed, with Code and Message, having changed nothing.
	FailOperation FaultKind = "failOperation"
	// HoldOperation keeps the operation in progress, before it changes anything,
	// until the fault is removed.
	HoldOperation FaultKind = "holdOperation"
	// HollowOperation reports success while Kubernetes stays as it was.
	HollowOperation FaultKind = "hollowOperation"
)

// Faults at a cluster's Kubernetes endpoint.
const (
	// KubeRefuse closes connections, open ones included.
	KubeRefuse FaultKind = "kubeRefuse"
	// KubeHangDial leaves attempts to connect unanswered.
	KubeHangDial FaultKind = "kubeHangDial"
	// KubeHangTLS accepts connections and never answers the handshake.
	KubeHangTLS FaultKind = "kubeHangTLS"
	// KubeError answers a request with Status and Message.
	KubeError FaultKind = "kubeError"
	// KubeReset breaks the connection before a request takes effect.
	KubeReset FaultKind = "kubeReset"
	// KubeLoseReply lets a request take effect, then breaks the connection.
	KubeLoseReply FaultKind = "kubeLoseReply"
	// KubeHold keeps a request waiting, before it takes effect, until the
	// fault is removed. If the caller hangs up first, it never takes effect.
	KubeHold FaultKind = "kubeHold"
	// KubeHangReply is HangReply for a Kubernetes request.
	KubeHangReply FaultKind = "kubeHangReply"
)

// Fault injects a failure into matching calls. An empty matcher matches everything.
type Fault struct {
	Kind FaultKind `json:"kind" yaml:"kind"`

	Cluster string `json:"cluster,omitempty" yaml:"cluster"`
	// Principal is the caller's IAM ARN.
	Principal string `json:"principal,omitempty" yaml:"principal"`
	// Operation is an AWS operation, such as UpdateAddon, or for Kubernetes an HTTP method.
	Operation string `json:"operation,omitempty" yaml:"operation"`
	// Resource is the journal's resource, such as a node group's name, or for Kubernetes a part of the URL path.
	Resource string `json:"resource,omitempty" yaml:"resource"`
	// UserAgent is a part of that header.
	UserAgent string `json:"userAgent,omitempty" yaml:"userAgent"`
	// WritesTo matches only Kubernetes writes to one type of resource, such as secrets or pods/eviction.
	WritesTo string `json:"writesTo,omitempty" yaml:"writesTo"`

	// Skip lets that many matching calls through first.
	Skip int `json:"skip,omitempty" yaml:"skip"`
	// Times ends the fault after that many hits. Zero is no limit.
	Times int `json:"times,omitempty" yaml:"times"`
	// For ends the fault that long after its first hit. Zero is no limit.
	For Duration `json:"for,omitzero" yaml:"for"`
	// Probability is the share of matching calls that are hit. Zero is all.
	Probability float64 `json:"probability,omitempty" yaml:"probability"`

	Status  int    `json:"status,omitempty" yaml:"status"`
	Code    string `json:"code,omitempty" yaml:"code"`
	Message string `json:"message,omitempty" yaml:"message"`
}
