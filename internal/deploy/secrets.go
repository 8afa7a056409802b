package deploy

import (
	"context"
	"encoding/base64"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
)

// resolveSecret resolves the secret references in a Secret, or in a merge patch for one. It moves stringData into
// data, because server-side apply can remove a dropped key only from data.
func (d Deployer) resolveSecret(ctx context.Context, secret map[string]any) (err error) {
	data, _ := secret["data"].(map[string]any)
	for key, value := range data {
		if s, isText := value.(string); isText {
			data[key], err = d.Secrets.ResolveSecretData(ctx, s)
			if err != nil {
				return err
			}
		}
	}
	plain, _ := secret["stringData"].(map[string]any)
	for key, value := range plain {
		s, isText := value.(string)
		if !isText {
			return problem.New(problem.BadInput, "stringData.%s of a Secret is not text; put it in quotes", key)
		}
		s, err = d.Secrets.ResolveString(ctx, s)
		if err != nil {
			return err
		}
		if !secrets.HasReference(value.(string)) {
			d.Secrets.Remember(s)
		}
		if data == nil {
			data = map[string]any{}
		}
		data[key], secret["data"] = base64.StdEncoding.EncodeToString([]byte(s)), data
	}
	delete(secret, "stringData")
	return nil
}

var onlyReference = regexp.MustCompile(`^\$\{(secretsmanager|ssm):[^}]+\}$`)

// withoutValues returns a Secret, or a merge patch for one, with its keys and references but no literal values. A
// digest that included a short secret could be brute-forced.
func withoutValues(secret *kube.Object) map[string]any {
	content := secret.DeepCopy().Object
	unstructured.RemoveNestedField(content, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	for _, field := range []string{"data", "stringData"} {
		values, _ := content[field].(map[string]any)
		for key, value := range values {
			if s, _ := value.(string); value != nil && !onlyReference.MatchString(s) {
				values[key] = ""
			}
		}
	}
	return content
}
