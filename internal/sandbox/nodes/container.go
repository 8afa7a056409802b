package nodes

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These annotations script a pod's containers. They may be changed while it runs.
const (
	// BreaksOn is the minor of the kubelets on which the pod crashes.
	BreaksOn = "sandbox.eksflow.io/breaks-on"
	// BreaksAfter is how long the pod is Ready before it crashes. Without BreaksOn it does so on every kubelet.
	BreaksAfter = "sandbox.eksflow.io/breaks-after"
	// RestartsAfter is the back-off after which a pod that broke starts again. Without it, the pod stays down.
	RestartsAfter = "sandbox.eksflow.io/restarts-after"
	// ReadyAfter is how long the pod runs before its readiness probe passes.
	ReadyAfter = "sandbox.eksflow.io/ready-after"
	// Crashing keeps the pod down for as long as it is "true".
	Crashing = "sandbox.eksflow.io/crashing"
)

// script is the container behaviour that a pod's annotations request on one kubelet.
type script struct {
	breaks, crashing                       bool
	readyAfter, breaksAfter, restartsAfter time.Duration
}

func hasScript(pod *corev1.Pod) bool {
	a := pod.Annotations
	return a[BreaksOn] != "" || a[BreaksAfter] != "" || a[ReadyAfter] != "" || a[Crashing] != ""
}

func scriptOf(pod *corev1.Pod, kubeletVersion string) script {
	duration := func(key string) time.Duration {
		d, _ := time.ParseDuration(pod.Annotations[key]) // a missing one is zero
		return d
	}
	s := script{
		breaks: pod.Annotations[BreaksAfter] != "", crashing: pod.Annotations[Crashing] == "true",
		readyAfter: duration(ReadyAfter), breaksAfter: duration(BreaksAfter), restartsAfter: duration(RestartsAfter),
	}
	if minor := pod.Annotations[BreaksOn]; minor != "" {
		s.breaks = strings.HasPrefix(kubeletVersion, "v"+minor+".")
	}
	return s
}

// container is the state of a pod's containers, which all behave alike.
type container struct {
	started time.Time
	// crashed is zero while the container runs.
	crashed  time.Time
	ready    bool
	restarts int32
	lastExit *corev1.ContainerStateTerminated
}

// advance updates the container's state to now, and returns the time of its next change, or zero if there is none.
func (c *container) advance(s script, now time.Time) (next time.Time) {
	if !c.crashed.IsZero() {
		if s.crashing || s.breaks && s.restartsAfter <= 0 {
			return time.Time{}
		}
		if restart := c.crashed.Add(s.restartsAfter); s.breaks && now.Before(restart) {
			return restart
		}
		c.started, c.crashed = now, time.Time{}
		c.restarts++
	}
	readyAt := c.started.Add(s.readyAfter)
	crashAt := readyAt.Add(s.breaksAfter)
	if s.crashing || s.breaks && !now.Before(crashAt) {
		c.crash(now)
		return c.advance(s, now)
	}
	c.ready = !now.Before(readyAt)
	switch {
	case !c.ready:
		return readyAt
	case s.breaks:
		return crashAt
	}
	return time.Time{}
}

func (c *container) crash(now time.Time) {
	c.crashed, c.ready = now, false
	c.lastExit = &corev1.ContainerStateTerminated{
		Reason: "Error", ExitCode: 1, StartedAt: toAPITime(c.started), FinishedAt: toAPITime(now),
	}
	// A kubelet's first restart has no back-off, so a container in CrashLoopBackOff has had one.
	c.restarts = max(c.restarts, 1)
}

// toAPITime truncates a time to the second, as the API server stores it.
func toAPITime(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }
