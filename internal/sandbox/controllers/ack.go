package controllers

import (
	"cmp"
	"context"
	"errors"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

const deletionPolicy = "services.k8s.aws/deletion-policy"

// ackKind is a kind of ACK object that represents an AWS resource. Its functions take the resource's name.
type ackKind struct {
	service, kind, plural string
	// nameField is the field of the spec that names the resource.
	nameField string
	exists    func(context.Context, Cluster, string) (bool, error)
	create    func(context.Context, Cluster, string) error
	delete    func(context.Context, Cluster, string) error
}

var dbInstances = ackKind{
	service: "rds", kind: "DBInstance", plural: "dbinstances", nameField: "dbInstanceIdentifier",
	exists: func(ctx context.Context, c Cluster, name string) (bool, error) {
		err := c.callRDS(ctx, "DescribeDBInstances", name, url.Values{})
		if refusal, ok := errors.AsType[*awsapi.Error](err); ok && refusal.Code == "DBInstanceNotFound" {
			return false, nil
		}
		return err == nil, err
	},
	create: func(ctx context.Context, c Cluster, name string) error {
		return c.callRDS(ctx, "CreateDBInstance", name, url.Values{
			"Engine": {"postgres"}, "DBInstanceClass": {"db.t4g.micro"},
		})
	},
	delete: func(ctx context.Context, c Cluster, name string) error {
		return c.callRDS(ctx, "DeleteDBInstance", name, url.Values{"SkipFinalSnapshot": {"true"}})
	},
}

func (c Cluster) callRDS(ctx context.Context, action, instance string, form url.Values) error {
	form.Set("Action", action)
	form.Set("Version", "2014-10-31")
	form.Set("DBInstanceIdentifier", instance)
	return c.Moto.Query(ctx, awsapi.Scope{Account: c.Account, Region: c.Region}, "rds", form, &struct{}{})
}

var buckets = ackKind{
	service: "s3", kind: "Bucket", plural: "buckets", nameField: "name",
	exists: func(ctx context.Context, c Cluster, name string) (bool, error) {
		_, err := c.s3().HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &name})
		if _, missing := errors.AsType[*s3types.NotFound](err); missing {
			return false, nil
		}
		return err == nil, err
	},
	create: func(ctx context.Context, c Cluster, name string) error {
		in := &s3.CreateBucketInput{Bucket: &name}
		if c.Region != "us-east-1" {
			in.CreateBucketConfiguration = &s3types.CreateBucketConfiguration{
				LocationConstraint: s3types.BucketLocationConstraint(c.Region),
			}
		}
		_, err := c.s3().CreateBucket(ctx, in)
		return err
	},
	delete: func(ctx context.Context, c Cluster, name string) error {
		_, err := c.s3().DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: &name})
		return err
	},
}

func (c Cluster) s3() *s3.Client {
	return s3.NewFromConfig(c.Moto.Config(c.Account, c.Region), func(o *s3.Options) { o.UsePathStyle = true })
}

// ack is one of the AWS Controllers for Kubernetes. By default it deletes a resource when its object is deleted.
type ack struct {
	Cluster
	ackKind
	resource  resource
	finalizer string
	synced    map[types.UID]bool
	deletions deletionTimes
}

func newACK(c Cluster, kind ackKind) *ack {
	group := kind.service + ".services.k8s.aws"
	return &ack{
		Cluster: c, ackKind: kind, resource: resource{Group: group, Version: "v1alpha1", Resource: kind.plural},
		finalizer: "finalizers." + group + "/" + kind.kind, synced: map[types.UID]bool{}, deletions: deletionTimes{},
	}
}

func (a *ack) reconcile(ctx context.Context) error {
	return a.forEach(ctx, a.resource, func(o *object) error {
		name := cmp.Or(nestedString(o, "spec", a.nameField), o.GetName())
		switch {
		case !isDeleting(o) && !a.synced[o.GetUID()]:
			return a.sync(ctx, o, name)
		case isDeleting(o) && hasFinalizer(o, a.finalizer) && a.deletions.track(o) >= a.Delay():
			return a.finalize(ctx, o, name)
		}
		return nil
	})
}

// sync creates the AWS resource. One that existed before its object belongs to someone else, and is never managed.
func (a *ack) sync(ctx context.Context, o *object, name string) error {
	exists, err := a.exists(ctx, a.Cluster, name)
	if err != nil {
		return err
	}
	conditions := []fields{{"type": "ACK.ResourceSynced", "status": "True"}, {"type": "Ready", "status": "True"}}
	if exists && !hasFinalizer(o, a.finalizer) {
		conditions = []fields{
			{"type": "ACK.Terminal", "status": "True", "message": "Resource already exists"},
			{"type": "Ready", "status": "False", "message": "Resource already exists"},
		}
	}
	if !exists {
		if err := a.setFinalizer(ctx, a.resource, o, a.finalizer, true); err != nil {
			return err
		}
		if err := a.create(ctx, a.Cluster, name); err != nil {
			return err
		}
		a.recordEvent("Create"+a.kind, name)
	}
	err = ignoreStale(a.patch(ctx, a.resource, o, fields{"status": fields{"conditions": conditions}}, "status"))
	a.synced[o.GetUID()] = err == nil
	return err
}

func (a *ack) finalize(ctx context.Context, o *object, name string) error {
	retained, err := a.isRetained(ctx, o)
	if err != nil {
		return err
	}
	exists, err := a.exists(ctx, a.Cluster, name)
	if err != nil {
		return err
	}
	if exists && !retained {
		if err := a.delete(ctx, a.Cluster, name); err != nil {
			return err
		}
		a.recordEvent("Delete"+a.kind, name)
	}
	return a.setFinalizer(ctx, a.resource, o, a.finalizer, false)
}

// isRetained reports whether the deletion policy of the object, or else of its namespace, keeps the AWS resource.
func (a *ack) isRetained(ctx context.Context, o *object) (bool, error) {
	if policy, ok := o.GetAnnotations()[deletionPolicy]; ok {
		return policy != "delete", nil
	}
	namespace, err := a.Client.CoreV1().Namespaces().Get(ctx, o.GetNamespace(), metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	policy, ok := namespace.Annotations[a.service+"."+deletionPolicy]
	return ok && policy != "delete", nil
}
