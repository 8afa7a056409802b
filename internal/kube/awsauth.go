package kube

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	mapRoles = "mapRoles"
	mapUsers = "mapUsers"
)

// AWSAuth is the aws-auth ConfigMap as it was read. Edits keep all other entries and their comments.
type AWSAuth struct {
	client  *Client
	object  *corev1.ConfigMap
	lists   map[string]*yaml.Node
	changed map[string]bool
}

// authEntry is the YAML form of a spec.Mapping.
type authEntry struct {
	RoleARN  string   `yaml:"rolearn,omitempty"`
	UserARN  string   `yaml:"userarn,omitempty"`
	Username string   `yaml:"username,omitempty"`
	Groups   []string `yaml:"groups,omitempty"`
}

// GetAWSAuth reads the aws-auth ConfigMap, or returns an empty one if there is none. It refuses one that does not
// parse, since writing that back would remove somebody's access.
func (c *Client) GetAWSAuth(ctx context.Context) (*AWSAuth, error) {
	object, err := c.typed.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "aws-auth", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return c.parseAWSAuth(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "aws-auth"},
		})
	}
	if err != nil {
		return nil, err
	}
	return c.parseAWSAuth(object)
}

func (c *Client) parseAWSAuth(object *corev1.ConfigMap) (*AWSAuth, error) {
	a := &AWSAuth{client: c, object: object, lists: map[string]*yaml.Node{}, changed: map[string]bool{}}
	for _, key := range []string{mapRoles, mapUsers} {
		var document yaml.Node
		var entries []authEntry
		data := []byte(object.Data[key])
		err := strict.CheckAnchors(data)
		if err == nil {
			err = cmp.Or(yaml.Unmarshal(data, &document), yaml.Unmarshal(data, &entries))
		}
		if err != nil {
			return nil, problem.New(problem.Refused,
				"%s in aws-auth does not parse, so eksflow will not edit it. Fix it by hand: %s",
				key, text.OneLine(err.Error()))
		}
		a.lists[key] = &yaml.Node{Kind: yaml.SequenceNode}
		if len(entries) > 0 {
			a.lists[key] = document.Content[0]
		}
	}
	return a, nil
}

func mappingOf(node *yaml.Node) api.AwsAuthMapping {
	var entry authEntry
	_ = node.Decode(&entry) // parseAWSAuth has already decoded the whole list.
	return api.AwsAuthMapping(entry)
}

// Mappings lists roles, then users. A fallback entry is listed as its role's mapping if mapRoles lacks that role, and
// is otherwise left out.
func (a *AWSAuth) Mappings() []api.AwsAuthMapping {
	var mappings []api.AwsAuthMapping
	for _, node := range slices.Concat(a.lists[mapRoles].Content, a.lists[mapUsers].Content) {
		mapping := mappingOf(node)
		role, isFallback := fallbackRole(mapping)
		switch {
		case !isFallback:
			mappings = append(mappings, mapping)
		case !slices.ContainsFunc(mappings, func(m api.AwsAuthMapping) bool {
			return spec.MappingARN(m) == spec.MappingARN(role)
		}):
			mappings = append(mappings, role)
		}
	}
	return mappings
}

// Find returns the mapping for an ARN, or nil.
func (a *AWSAuth) Find(arn string) *api.AwsAuthMapping {
	for _, mapping := range a.Mappings() {
		if spec.MappingARN(mapping) == arn {
			return &mapping
		}
	}
	return nil
}

// Set adds a mapping, or updates the fields that are set in it.
func (a *AWSAuth) Set(want api.AwsAuthMapping) error {
	key := mapUsers
	if want.RoleARN != "" {
		key = mapRoles
		want.RoleARN = spec.MappingARN(want)
	}
	list := a.lists[key]
	at := slices.IndexFunc(list.Content, func(node *yaml.Node) bool {
		return spec.MappingARN(mappingOf(node)) == spec.MappingARN(want)
	})
	if at < 0 {
		at = len(list.Content)
		list.Content = append(list.Content, nil)
	} else {
		have := mappingOf(list.Content[at])
		want.Username = cmp.Or(want.Username, have.Username)
		if want.Groups == nil {
			want.Groups = have.Groups
		}
		if want.RoleARN == have.RoleARN && want.Username == have.Username &&
			sets.New(want.Groups...).Equal(sets.New(have.Groups...)) {
			return nil
		}
	}
	// Replace the YAML node, since other entries may be aliases of the old one.
	list.Content[at] = &yaml.Node{}
	a.changed[key] = true
	return list.Content[at].Encode(authEntry(want))
}

// Remove removes all mappings of an ARN.
func (a *AWSAuth) Remove(arn string) {
	for key, list := range a.lists {
		before := len(list.Content)
		list.Content = slices.DeleteFunc(list.Content, func(node *yaml.Node) bool {
			return spec.MappingARN(mappingOf(node)) == arn
		})
		a.changed[key] = a.changed[key] || len(list.Content) != before
	}
}

// Save writes the edits. It returns nil only if there was nothing to write. After a write it returns a problem.NotYet,
// so that the caller reads the ConfigMap again. It does the same, without writing, if somebody else has written since
// the read.
func (a *AWSAuth) Save(ctx context.Context) error {
	if !a.changed[mapRoles] && !a.changed[mapUsers] {
		return nil
	}
	err := a.render()
	if err != nil {
		return err
	}
	configMaps := a.client.typed.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	if a.object.ResourceVersion == "" {
		_, err = configMaps.Create(ctx, a.object, metav1.CreateOptions{FieldManager: FieldManager})
	} else {
		_, err = configMaps.Update(ctx, a.object, metav1.UpdateOptions{FieldManager: FieldManager})
	}
	if err == nil || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return problem.Await("aws-auth to show the change")
	}
	return err
}

// render writes the edits into the ConfigMap's data, and refuses if that would change any other mapping.
func (a *AWSAuth) render() error {
	if a.object.Data == nil {
		a.object.Data = map[string]string{}
	}
	for key, list := range a.lists {
		if !a.changed[key] {
			continue
		}
		var intended, written []authEntry
		err := list.Decode(&intended)
		keepAnchors(list, sets.New(list))
		data, marshalErr := yaml.Marshal(list)
		if errors.Join(err, marshalErr, yaml.Unmarshal(data, &written)) != nil ||
			!reflect.DeepEqual(intended, written) {
			return problem.New(problem.Refused, "%s in aws-auth cannot be edited without changing other mappings; "+
				"write it as a plain list, with no anchors or tags", key)
		}
		a.object.Data[key] = string(data)
	}
	return nil
}

// keepAnchors moves each anchored node that an edit removed to the first alias that still refers to it.
func keepAnchors(parent *yaml.Node, written sets.Set[*yaml.Node]) {
	for i, node := range parent.Content {
		switch {
		case node.Kind == yaml.AliasNode && !written.Has(node.Alias):
			node = node.Alias
		case written.Has(node) && node.Anchor != "":
			node = &yaml.Node{Kind: yaml.AliasNode, Value: node.Anchor, Alias: node}
		case node.Tag == "!!merge":
			node.Tag = "" // The encoder would write the tag out.
		}
		parent.Content[i] = node
		keepAnchors(node, written.Insert(node))
	}
}
