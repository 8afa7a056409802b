package cleanup

import (
	"context"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	admissionapply "k8s.io/client-go/applyconfigurations/admissionregistration/v1"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/problem"
)

const denialMessage = "eksflow is tearing this cluster down, and denies what it has to delete. " +
	"If the teardown was given up, run: " +
	teardown.AllowRecreationCommand

// allowExpression is the policy's CEL expression. It admits a chart's hooks, and any Service that is not becoming a
// load balancer.
const allowExpression = `object.metadata.?annotations[?'helm.sh/hook'].hasValue() ||
(request.resource.resource == 'services' && request.resource.group == ''
  ? object.spec.type != 'LoadBalancer' || oldObject != null && oldObject.spec.type == 'LoadBalancer'
  : request.operation != 'CREATE')`

var pdbKind = schema.GroupKind{Group: "policy", Kind: "PodDisruptionBudget"}

// DenyRecreation installs an admission policy that denies new objects of the kinds that a teardown deletes. That stops
// every operator, and also a GitOps controller in another cluster. If an object still comes back, its deletion fails.
func (c *Cleaner) DenyRecreation(ctx context.Context, extraKinds []string) error {
	if !c.policyApplied {
		kinds := append([]schema.GroupKind{
			pdbKind, nodePoolKind, nodeClassKind, ingressKind, gatewayKind, serviceKind, bindingKind,
		}, parseKinds(extraKinds)...)
		err := c.applyPolicy(ctx, kinds)
		if apierrors.IsNotFound(err) {
			return nil // Kubernetes before 1.30 has no such policies.
		}
		if err != nil {
			return err
		}
		c.policyApplied = true
	}
	return c.checkPolicyActive(ctx)
}

func (c *Cleaner) applyPolicy(ctx context.Context, kinds []schema.GroupKind) error {
	rules, err := c.admissionRules(kinds)
	if err != nil {
		return err
	}
	policy := admissionapply.ValidatingAdmissionPolicy(guard.TeardownPolicyName).WithSpec(
		admissionapply.ValidatingAdmissionPolicySpec().
			WithFailurePolicy(admissionv1.Ignore).
			WithMatchConstraints(admissionapply.MatchResources().WithResourceRules(rules...)).
			WithValidations(admissionapply.Validation().WithExpression(allowExpression).WithMessage(denialMessage)))
	policyBinding := admissionapply.ValidatingAdmissionPolicyBinding(guard.TeardownPolicyName).WithSpec(
		admissionapply.ValidatingAdmissionPolicyBindingSpec().
			WithPolicyName(guard.TeardownPolicyName).
			WithValidationActions(admissionv1.Deny))
	api := c.kube.Typed().AdmissionregistrationV1()
	options := metav1.ApplyOptions{FieldManager: kube.FieldManager, Force: true}
	if _, err := api.ValidatingAdmissionPolicies().Apply(ctx, policy, options); err != nil {
		return err
	}
	_, err = api.ValidatingAdmissionPolicyBindings().Apply(ctx, policyBinding, options)
	return err
}

func parseKinds(names []string) (kinds []schema.GroupKind) {
	for _, name := range names {
		kinds = append(kinds, schema.ParseGroupKind(name))
	}
	return kinds
}

func (c *Cleaner) admissionRules(
	kinds []schema.GroupKind,
) (rules []*admissionapply.NamedRuleWithOperationsApplyConfiguration, err error) {
	for _, kind := range kinds {
		plural, err := c.kube.PluralOf(kind)
		if err != nil {
			return nil, err
		}
		if plural == "" {
			continue
		}
		rule := admissionapply.NamedRuleWithOperations().WithOperations(admissionv1.Create).
			WithAPIGroups(kind.Group).WithAPIVersions("*").WithResources(plural)
		if kind == serviceKind {
			rule.WithOperations(admissionv1.Update)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// checkPolicyActive tests the policy with a dry run, since the API server takes a moment to load it.
func (c *Cleaner) checkPolicyActive(ctx context.Context) error {
	probe := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{GenerateName: guard.TeardownPolicyName + "-"}}
	options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	_, err := c.kube.Typed().PolicyV1().PodDisruptionBudgets(metav1.NamespaceSystem).Create(ctx, probe, options)
	switch {
	case err == nil:
		return problem.Await("admission policy %s to take effect", guard.TeardownPolicyName)
	case kube.IsRejected(err), kube.IsWebhookDown(err), strings.Contains(err.Error(), denialMessage):
		return nil // If something else refuses the probe first, the policy cannot be tested.
	}
	return err
}

// AllowRecreation deletes the admission policy that DenyRecreation installed.
func (c *Cleaner) AllowRecreation(ctx context.Context) error {
	api := c.kube.Typed().AdmissionregistrationV1()
	err := api.ValidatingAdmissionPolicyBindings().Delete(ctx, guard.TeardownPolicyName, metav1.DeleteOptions{})
	if kube.IgnoreNotFound(err) != nil {
		return err
	}
	return kube.IgnoreNotFound(api.ValidatingAdmissionPolicies().
		Delete(ctx, guard.TeardownPolicyName, metav1.DeleteOptions{}))
}
