package controllers

import (
	"fmt"
	"maps"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/util/yaml"
)

// listGenerator is an item of an ApplicationSet's generators. Other kinds need a repository or a second cluster, and
// generate nothing here.
type listGenerator struct {
	List struct {
		Elements []fields `json:"elements"`
		Template fields   `json:"template"`
	} `json:"list"`
}

// generateApplications renders one Application for each element of a set's list generators.
func generateApplications(set *object) (apps []*object, err error) {
	base, _ := nestedField(set, "spec", "template").(fields)
	for _, generator := range nestedItems[listGenerator](set, "spec", "generators") {
		for _, params := range generator.List.Elements {
			r := renderer{params: params, goTemplate: nestedField(set, "spec", "goTemplate") == true}
			app, err := r.application(set, mergePatch(base, generator.List.Template))
			if err != nil {
				return nil, fmt.Errorf("ApplicationSet %s: %w", set.GetName(), err)
			}
			apps = append(apps, app)
		}
	}
	return apps, nil
}

// renderer fills one element's parameters into templates, and keeps the first error.
type renderer struct {
	params     fields
	goTemplate bool
	err        error
}

// application renders one Application in Argo CD's order: the template, the default finalizer, then templatePatch.
func (r *renderer) application(set *object, appTemplate fields) (*object, error) {
	app := &object{Object: r.renderFields(appTemplate)}
	if len(app.GetFinalizers()) == 0 && nestedField(set, "spec", "syncPolicy", "preserveResourcesOnDeletion") != true {
		app.SetFinalizers([]string{argo.finalizer})
	}
	var patch fields
	if err := yaml.Unmarshal([]byte(r.renderText(nestedString(set, "spec", "templatePatch"))), &patch); err != nil {
		return nil, err
	}
	app.Object = mergePatch(app.Object, patch)
	app.SetGroupVersionKind(argo.sources.GroupVersion().WithKind("Application"))
	app.SetNamespace(set.GetNamespace())
	return app, r.err
}

func (r *renderer) renderFields(in fields) fields {
	out := fields{}
	for key, value := range in {
		out[key] = r.render(value)
	}
	return out
}

func (r *renderer) render(value any) any {
	switch value := value.(type) {
	case string:
		return r.renderText(value)
	case fields:
		return r.renderFields(value)
	case []any:
		out := make([]any, len(value))
		for i, item := range value {
			out[i] = r.render(item)
		}
		return out
	}
	return value
}

func (r *renderer) renderText(source string) string {
	if !r.goTemplate {
		for key, value := range r.params {
			text := fmt.Sprint(value)
			source = strings.NewReplacer("{{"+key+"}}", text, "{{ "+key+" }}", text).Replace(source)
		}
		return source
	}
	var out strings.Builder
	parsed, err := template.New("").Parse(source)
	if err == nil {
		err = parsed.Execute(&out, r.params)
	}
	if r.err == nil {
		r.err = err
	}
	return out.String()
}

// mergePatch returns the result of applying a JSON merge patch to base. It modifies neither argument.
func mergePatch(base, patch fields) fields {
	out := fields{}
	maps.Copy(out, base)
	for key, value := range patch {
		if inner, ok := value.(fields); ok {
			old, _ := out[key].(fields)
			out[key] = mergePatch(old, inner)
		} else if value != nil {
			out[key] = value
		} else {
			delete(out, key)
		}
	}
	return out
}
