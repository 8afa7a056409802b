package eks

const assumeRole = "sts:AssumeRole"

func untrusted(service, field, arn string) error {
	return invalidParameter("Following required service principals [%s] were not found in the trust relationships "+
		"of %s %s", service, field, arn)
}

func (r *request) checkRoleExists(arn string) error {
	if r.roles[arn] == nil {
		return invalidParameter("Role with arn: %s, could not be assumed because it does not exist or the trusted "+
			"entity is not correct", arn)
	}
	return nil
}

func (r *request) checkClusterRole(arn string) error {
	const service = "eks.amazonaws.com"
	switch role := r.roles[arn]; {
	case role == nil:
		return r.checkRoleExists(arn)
	case !role.Trusts(service, assumeRole):
		return untrusted(service, "clusterRole", arn)
	case !role.HasAnyPolicy("AmazonEKSClusterPolicy"):
		return missingPolicies("arn:aws:iam::aws:policy/AmazonEKSClusterPolicy")
	}
	return nil
}

func missingPolicies(arns ...string) error {
	return invalidParameter("The provided role doesn't have the Amazon EKS Managed Policies associated with it. "+
		"Please ensure the following policies %v are attached", arns)
}

// checkNodeTrust requires that EC2 can assume a role, unless its ARN is empty.
func (r *request) checkNodeTrust(arn string) error {
	const service = "ec2.amazonaws.com"
	switch role := r.roles[arn]; {
	case arn == "":
	case role == nil:
		return r.checkRoleExists(arn)
	case !role.Trusts(service, assumeRole):
		return untrusted(service, "nodeRole", arn)
	}
	return nil
}

func (r *request) checkNodeRole(arn string) error {
	const registry = "AmazonEC2ContainerRegistry"
	if err := r.checkNodeTrust(arn); err != nil {
		return err
	}
	if role := r.roles[arn]; !role.HasAnyPolicy("AmazonEKSWorkerNodePolicy") ||
		!role.HasAnyPolicy(registry+"PullOnly", registry+"ReadOnly", registry+"PowerUser", registry+"FullAccess") {
		return missingPolicies("arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy",
			"arn:aws:iam::aws:policy/"+registry+"PullOnly")
	}
	return nil
}

func (r *request) checkFargateRole(arn string) error {
	const service = "eks-fargate-pods.amazonaws.com"
	if role := r.roles[arn]; role == nil || !role.Trusts(service, assumeRole) {
		return invalidParameter("Misconfigured PodExecutionRole Trust Policy; Please add the %s Service Principal",
			service)
	}
	return nil
}

func (r *request) checkPodRole(arn string) error {
	const service = "pods.eks.amazonaws.com"
	switch role := r.roles[arn]; {
	case role == nil:
		return invalidParameter("Role provided in the request does not exist.")
	case !role.Trusts(service, assumeRole) || !role.Trusts(service, "sts:TagSession"):
		return invalidParameter("Trust policy of the role provided is invalid.")
	}
	return nil
}
