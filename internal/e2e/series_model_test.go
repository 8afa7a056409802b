package e2e_test

import (
	"fmt"
	"slices"
	"strings"
)

// A series is a cluster file that changes at random. This file is its model; series_judge_test.go judges each apply.

// itemNames are in the order in which they depend on each other.
var itemNames = []string{"m0", "r0", "m1", "r1"}

func isRelease(item string) bool { return strings.HasPrefix(item, "r") }

// thing is an object that the file may have.
type thing struct {
	kind, namespace, name string
	// item has it, and is empty while the file does not.
	item string
	// color is a field that is always there, and extra one that comes and goes.
	color string
	extra bool
}

// String is how a plan names it.
func (o thing) String() string {
	return o.kind + " " + strings.TrimPrefix(o.namespace+"/"+o.name, "/")
}

// model is what one series' file says. All its names begin with the prefix, so that series can share a cluster.
type model struct {
	prefix string
	things []thing
	force  bool
}

func newModel(prefix string) model {
	m := model{prefix: prefix}
	home, team := m.home(), prefix+"-team"
	m.things = []thing{
		{kind: "Namespace", name: team},
		{kind: "CustomResourceDefinition", name: "gears." + m.group()},
		{kind: "ConfigMap", namespace: home, name: "settings"},
		{kind: "ConfigMap", namespace: team, name: "settings"},
		{kind: "Deployment", namespace: home, name: "web"},
		{kind: "PersistentVolumeClaim", namespace: home, name: "data"},
		{kind: "PersistentVolumeClaim", namespace: team, name: "data"},
		{kind: "Gear", namespace: home, name: "big"},
		{kind: "Gear", namespace: team, name: "small"},
	}
	for i := range m.things {
		m.things[i].color = "red"
	}
	return m
}

func (m model) home() string  { return m.prefix + "-home" }
func (m model) group() string { return m.prefix + ".example.com" }

func (m model) clone() model {
	m.things = slices.Clone(m.things)
	return m
}

// containers are the Namespace and the CRD that a thing needs, where the file could have them.
func (m model) containers(o thing) (needed []thing) {
	if namespace := m.things[0]; o.namespace == namespace.name {
		needed = append(needed, namespace)
	}
	if o.kind == "Gear" {
		needed = append(needed, m.things[1])
	}
	return needed
}

// dropHomeless takes out what has nowhere to go, since no user would write that file.
func (m model) dropHomeless(live snapshot) {
	for i, o := range m.things {
		for _, container := range m.containers(o) {
			earlier := container.item != "" && slices.Index(itemNames, container.item) < slices.Index(itemNames, o.item)
			sameManifest := container.item == o.item && !isRelease(o.item)
			if live[container.String()] == nil && !earlier && !sameManifest {
				m.things[i].item = ""
			}
		}
	}
}

func (m model) of(item string) []thing {
	return slices.DeleteFunc(slices.Clone(m.things), func(o thing) bool { return o.item != item })
}

// yaml writes a thing, with its fields where fieldsOf reads them.
func (m model) yaml(o thing) string {
	fields := "{color: " + o.color + "}"
	env := "{name: color, value: " + o.color + "}"
	if o.extra {
		fields = "{color: " + o.color + ", extra: some}"
		env = env + ", {name: extra, value: some}"
	}
	metadata := "metadata: {name: " + o.name
	if o.namespace != "" {
		metadata += ", namespace: " + o.namespace
	}
	labelled := metadata + ", labels: " + fields + "}"
	return "{kind: " + o.kind + ", " + map[string]string{
		"Namespace": "apiVersion: v1, " + labelled,
		"ConfigMap": "apiVersion: v1, " + metadata + "}, data: " + fields,
		"Gear":      "apiVersion: " + m.group() + "/v1, " + metadata + "}, spec: " + fields,
		"PersistentVolumeClaim": "apiVersion: v1, " + labelled +
			", spec: {storageClassName: '', accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}",
		"Deployment": "apiVersion: apps/v1, " + metadata +
			"}, spec: {replicas: 0, selector: {matchLabels: {app: web}}," +
			" template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: web, env: [" +
			env + "]}]}}}",
		"CustomResourceDefinition": "apiVersion: apiextensions.k8s.io/v1, " + labelled +
			", spec: {group: " + m.group() +
			", scope: Namespaced, names: {plural: gears, kind: Gear}, versions: [{name: v1, served: true, " +
			"storage: true," +
			" schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}",
	}[o.kind] + "}"
}

func (m model) yamlOf(item string) (objects []string) {
	for _, o := range m.of(item) {
		objects = append(objects, m.yaml(o))
	}
	return objects
}

// chart returns a release's chart and values. One release changes by its values, and the other by its templates.
func (m model) chart(w *world, item string) (path, values string) {
	if item == "r0" {
		template := "{{ range .Values.objects }}\n---\n{{ toYaml . }}\n{{ end }}"
		return w.chart(item, "templates/all.yaml", template), "{objects: [" + strings.Join(m.yamlOf(item), ", ") + "]}"
	}
	return w.chart(item, "templates/all.yaml", documents(m.yamlOf(item)...)), "{}"
}

// file writes the items that have anything in them. Claims never bind here, so nothing is waited for.
func (m model) file(w *world) string {
	var manifests, releases, earlier []string
	for _, item := range itemNames {
		if len(m.of(item)) == 0 {
			continue
		}
		common := fmt.Sprintf("{name: %s, wait: false, dependsOn: [%s], ", item, strings.Join(earlier, ", "))
		if isRelease(item) {
			chart, values := m.chart(w, item)
			releases = append(releases,
				fmt.Sprintf("%snamespace: %s, chart: %s, values: %s}", common, m.home(), chart, values))
		} else {
			manifests = append(manifests,
				fmt.Sprintf("%sforceConflicts: %t, objects: [%s]}", common, m.force,
					strings.Join(m.yamlOf(item), ", ")))
		}
		earlier = append(earlier, item)
	}
	return fmt.Sprintf("manifests: [%s]\nreleases: [%s]\n", strings.Join(manifests, ",\n  "),
		strings.Join(releases, ",\n  "))
}
