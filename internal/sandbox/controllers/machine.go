package controllers

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/eksflow/eksflow/internal/sandbox/images"
	"github.com/eksflow/eksflow/internal/sandbox/nodes"
)

// machine is the instance, network interface and Node of one NodeClaim.
type machine struct {
	Cluster
	aws *awsClients
	// Each is empty while the resource does not exist.
	instance, networkInterface, node string
	providerID                       string
	statusWritten                    bool
	image                            images.Image
}

func (m *machine) launch(ctx context.Context, claim *object) error {
	if m.statusWritten || m.image.ID == "" {
		return nil
	}
	pool := claim.GetLabels()[poolLabel]
	if err := m.runInstance(ctx, pool, claim.GetName()); err != nil {
		return err
	}
	err := ensureCreated(&m.node, func() (*string, error) {
		t := m.NodeTemplate(m.image.Kubernetes)
		t.Labels[poolLabel] = pool
		t.ProviderID = m.providerID
		t.OSImage = m.image.OS
		names, err := nodes.Group{Client: m.Client, Template: t}.Launch(ctx, 1)
		if err != nil {
			return nil, err
		}
		return &names[0], nil
	})
	if err == nil {
		err = m.patch(ctx, nodeClaims, claim,
			fields{"status": fields{"nodeName": m.node, "providerID": m.providerID}}, "status")
	}
	m.statusWritten = err == nil
	return err
}

func (m *machine) runInstance(ctx context.Context, pool, claim string) error {
	if err := m.aws.loadNetwork(ctx); err != nil {
		return err
	}
	subnet, groups := &m.aws.network.Subnets[0], m.aws.network.SecurityGroups
	err := ensureCreated(&m.instance, func() (*string, error) {
		out, err := m.aws.ec2.RunInstances(ctx, &ec2.RunInstancesInput{
			ImageId: &m.image.ID, InstanceType: ec2types.InstanceTypeM5Large, MinCount: new(int32(1)),
			MaxCount: new(int32(1)),
			NetworkInterfaces: []ec2types.InstanceNetworkInterfaceSpecification{
				{DeviceIndex: new(int32(0)), SubnetId: subnet, Groups: groups, DeleteOnTermination: new(true)},
			},
			TagSpecifications: tags{
				m.ownedTag(): "owned", poolLabel: pool, "karpenter.sh/nodeclaim": claim, "eks:eks-cluster-name": m.Name,
			}.specificationFor(ec2types.ResourceTypeInstance),
		})
		if err != nil {
			return nil, err
		}
		id := out.Instances[0].InstanceId
		m.providerID = "aws:///" + m.Region + "a/" + *id
		m.recordEvent("RunInstances", *id)
		return id, nil
	})
	if err != nil {
		return err
	}
	// The interface stays detached, like those that the CNI leaks, so that it outlives an instance that someone else
	// terminates.
	return ensureCreated(&m.networkInterface, func() (*string, error) {
		out, err := m.aws.ec2.CreateNetworkInterface(ctx, &ec2.CreateNetworkInterfaceInput{
			SubnetId: subnet, Groups: groups, Description: new("aws-K8S-" + m.instance),
			TagSpecifications: tags{
				"cluster.k8s.amazonaws.com/name": m.Name, "node.k8s.amazonaws.com/instance_id": m.instance,
			}.specificationFor(ec2types.ResourceTypeNetworkInterface),
		})
		if err != nil {
			return nil, err
		}
		return out.NetworkInterface.NetworkInterfaceId, nil
	})
}

// terminate drains the node and, once it is empty, deletes its interface and instance. The Node goes last, since
// Karpenter's finalizer holds it until then. It reports whether all are gone.
func (m *machine) terminate(ctx context.Context) (gone bool, err error) {
	group := nodes.Group{Client: m.Client}
	if m.node != "" {
		if empty, err := group.DrainOnce(ctx, m.node, nodes.HasDoNotDisrupt); !empty {
			return false, err
		}
	}
	err = ensureDeleted(&m.networkInterface, func() error {
		_, err := m.aws.ec2.DeleteNetworkInterface(ctx,
			&ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: &m.networkInterface})
		return err
	})
	if err != nil {
		return false, err
	}
	err = ensureDeleted(&m.instance, func() error {
		_, err := m.aws.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{m.instance}})
		if err == nil {
			m.recordEvent("TerminateInstances", m.instance)
		}
		return err
	})
	if err == nil {
		err = ensureDeleted(&m.node, func() error { return group.Terminate(ctx, []string{m.node}) })
	}
	return err == nil, err
}
