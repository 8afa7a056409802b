package activities

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// PointScalingGroup has a group launch nodes of the new version from now on, and returns its launch template version.
func (a *Activities) PointScalingGroup(ctx context.Context, call Call, move plan.Move) (string, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (string, error) {
		if _, err := t.Describe(ctx); err != nil {
			return "", err
		}
		group, err := t.AWS.ScalingGroup(ctx, move.Name)
		if err != nil {
			return "", err
		}
		if group.Template() == nil {
			return "", problem.New(problem.Failed, "%s no longer has one launch template", move.Resource)
		}
		template, image, err := t.Launches(ctx, group)
		version, to := move.TemplateVersion, spec.MinorOf(move.To)
		switch {
		case err != nil:
			return "", err
		case version == template.Version, version == "" && (image.Version == to || move.From == move.To):
			return template.Version, nil
		case version == "" && image.Parameter == "":
			return "", problem.New(problem.Failed, "%s now has the custom image %s", move.Resource, image.Name)
		case version == "":
			version, err = t.AWS.DeriveTemplate(ctx, template, image, to, requestToken(ctx))
			if err != nil || aws.ToString(group.Template().Version) == "$Latest" {
				return version, err
			}
		}
		return version, group.SetTemplateVersion(ctx, version)
	})
}

// surge is one node's replacement. It is kept in a tag on the group, so that any attempt or run can finish it.
type surge struct {
	instance string
	// size and most are the group's own, and ready counts its other Ready nodes at the start.
	size, most int32
	ready      int
}

const surgeFormat = "instance=%s size=%d max=%d ready=%d"

func (s surge) tag() string { return fmt.Sprintf(surgeFormat, s.instance, s.size, s.most, s.ready) }

// parseSurge is strict, since the group is set back to the sizes that it reads.
func parseSurge(tag string) (s surge, ok bool) {
	_, err := fmt.Sscanf(tag, surgeFormat, &s.instance, &s.size, &s.most, &s.ready)
	return s, err == nil && s.tag() == tag && 0 <= s.size && s.size <= s.most && s.ready >= 0
}

// replacing is one pass at replacing one node of an Auto Scaling group.
type replacing struct {
	*attempt
	move  plan.Move
	group *cloud.ScalingGroup
	nodes []plan.Node
	surge
}

// ReplaceNode replaces one old node of an Auto Scaling group, and returns how many are left.
// The order is surge, cordon, drain, terminate.
func (a *Activities) ReplaceNode(ctx context.Context, call Call, move plan.Move) (int, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (left int, err error) {
		err = t.await(ctx, func() error {
			r := &replacing{attempt: t, move: move}
			if err := r.look(ctx); err != nil {
				return err
			}
			old := slices.DeleteFunc(slices.Clone(r.nodes), func(n plan.Node) bool { return !r.isOld(n) })
			left = len(old)
			switch {
			case r.instance == "" && left == 0:
				return nil
			case r.instance == "":
				return r.begin(ctx, old)
			case slices.Contains(r.group.Serving(), r.instance):
				return r.replace(ctx)
			}
			return r.end(ctx)
		})
		return left, err
	})
}

func (r *replacing) isOld(node plan.Node) bool { return outOfStep(node, r.move) }

// outOfStep is true of a node that a move has yet to replace.
func outOfStep(node plan.Node, move plan.Move) bool {
	return node.Kubelet != 0 && node.Kubelet != spec.MinorOf(move.To)
}

func (r *replacing) look(ctx context.Context) (err error) {
	if r.group, err = r.AWS.ScalingGroup(ctx, r.move.Name); err != nil {
		return err
	}
	if tag := r.group.Tag(observe.SurgeTag); tag != "" {
		var ok bool
		if r.surge, ok = parseSurge(tag); !ok {
			return problem.New(problem.Failed, "the tag %s on %s has been edited; check the group's size, and delete the tag", observe.SurgeTag, r.move.Resource)
		}
	}
	serving := r.group.Serving()
	r.nodes, err = r.Nodes(ctx, "")
	r.nodes = slices.DeleteFunc(r.nodes, func(n plan.Node) bool { return !slices.Contains(serving, n.Instance) })
	return err
}

func (r *replacing) othersReady() (ready int) {
	for _, node := range r.nodes {
		if node.Ready && node.Instance != r.instance {
			ready++
		}
	}
	return ready
}

func (r *replacing) begin(ctx context.Context, old []plan.Node) error {
	if err := r.mayDisrupt(); err != nil {
		return err
	}
	node := old[max(slices.IndexFunc(old, func(n plan.Node) bool { return !n.Ready }), 0)]
	r.instance = node.Instance
	tag := surge{instance: r.instance, size: aws.ToInt32(r.group.DesiredCapacity), most: aws.ToInt32(r.group.MaxSize), ready: r.othersReady()}.tag()
	if err := r.group.SetTag(ctx, observe.SurgeTag, tag); err != nil {
		return err
	}
	return problem.Await("a new node in place of %s", node.Name)
}

func (r *replacing) replace(ctx context.Context) error {
	if aws.ToInt32(r.group.DesiredCapacity) <= r.size {
		if err := r.group.Resize(ctx, new(r.size+1), max(aws.ToInt32(r.group.MaxSize), r.size+1)); err != nil {
			return err
		}
	}
	var victim plan.Node
	for _, node := range r.nodes {
		switch {
		case node.Instance == r.instance:
			victim = node
		case r.isOld(node) && !node.CreatedAt.Before(r.began.Truncate(time.Second)):
			return problem.New(problem.Failed, "the new node %s of %s runs %s, not %s. Cancel, and give a launch template version with a %[4]s image",
				node.Name, r.move.Resource, node.Kubelet, r.move.To)
		}
	}
	if r.othersReady() <= r.ready {
		return problem.Await("a new node of %s to join and be Ready, in place of %s", r.move.Resource, r.instance)
	}
	if victim.Name != "" {
		client, err := r.Kube(ctx)
		if err != nil {
			return err
		}
		if err := client.DrainNode(ctx, victim.Name, r.move.Force); err != nil {
			return err
		}
	}
	if err := r.group.Terminate(ctx, r.instance); err != nil {
		return err
	}
	return problem.Await("instance %s to end", r.instance)
}

// end gives the group its own limit back, unless something has scaled it past that meanwhile.
func (r *replacing) end(ctx context.Context) error {
	all, err := r.Nodes(ctx, "")
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(all, func(n plan.Node) bool { return n.Instance == r.instance }); i >= 0 {
		return problem.Await("node %s to leave the cluster", all[i].Name)
	}
	if most := aws.ToInt32(r.group.MaxSize); r.size == r.most && most == r.most+1 && aws.ToInt32(r.group.DesiredCapacity) < most {
		if err := r.group.Resize(ctx, nil, r.most); err != nil {
			return err
		}
	}
	return r.group.SetTag(ctx, observe.SurgeTag, "")
}
