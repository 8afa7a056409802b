package access

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/sandbox/iam"
)

// awsAuthName is the name of the ConfigMap in kube-system.
const awsAuthName = "aws-auth"

var errUnmapped = errors.New("not in aws-auth")

// mapping is one item of mapRoles or mapUsers.
type mapping struct {
	RoleARN  string   `json:"rolearn,omitempty"`
	UserARN  string   `json:"userarn,omitempty"`
	Username string   `json:"username,omitempty"`
	Groups   []string `json:"groups,omitempty"`
}

// arnWithoutPath returns the ARN that aws-auth must list. STS does not reveal a role's path.
func arnWithoutPath(p iam.Principal) string {
	if p.IsRole {
		return "arn:aws:iam::" + p.Account + ":role/" + p.Name
	}
	return p.ARN
}

func findMapping(ctx context.Context, client kubernetes.Interface, p iam.Principal) (mapping, error) {
	config, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, awsAuthName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		err = errUnmapped
	}
	if err != nil {
		return mapping{}, fmt.Errorf("look up %s: %w", p.ARN, err)
	}
	// The authenticator looks up every ARN in both lists, and skips a list that does not parse.
	for _, key := range []string{"mapRoles", "mapUsers"} {
		var mappings []mapping
		if yaml.Unmarshal([]byte(config.Data[key]), &mappings) != nil {
			continue
		}
		for _, m := range slices.Backward(mappings) {
			if key == "mapRoles" && m.RoleARN == arnWithoutPath(p) ||
				key == "mapUsers" && m.UserARN == arnWithoutPath(p) {
				return m, nil
			}
		}
	}
	return mapping{}, fmt.Errorf("%s is %w", p.ARN, errUnmapped)
}

// editMapRoles rewrites mapRoles, if edit adds or removes an item.
func editMapRoles(ctx context.Context, client kubernetes.Interface, edit func([]mapping) []mapping) error {
	configMaps := client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	isConflict := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(retry.DefaultRetry, isConflict, func() error {
		config, err := configMaps.Get(ctx, awsAuthName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			config, err = configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: awsAuthName}},
				metav1.CreateOptions{})
		}
		if err != nil {
			return err
		}
		var mappings []mapping
		if err := yaml.Unmarshal([]byte(config.Data["mapRoles"]), &mappings); err != nil {
			return fmt.Errorf("aws-auth mapRoles: %w", err)
		}
		edited := edit(mappings)
		if len(edited) == len(mappings) {
			return nil
		}
		text, err := yaml.Marshal(edited)
		if err != nil {
			return err
		}
		if config.Data == nil {
			config.Data = map[string]string{}
		}
		config.Data["mapRoles"] = string(text)
		_, err = configMaps.Update(ctx, config, metav1.UpdateOptions{})
		return err
	})
}
