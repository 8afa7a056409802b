package awsapi

import (
	"encoding/xml"
	"net/http"
	"slices"
	"strings"
)

// Element is any part of an XML reply.
type Element struct {
	XMLName  xml.Name
	Text     string     `xml:",chardata"`
	Children []*Element `xml:",any"`
}

// EditXML returns a reply after edit has changed its root element. It leaves an error reply as it is.
func EditXML(reply Reply, edit func(root *Element)) (Reply, error) {
	if reply.Status != http.StatusOK {
		return reply, nil
	}
	var root Element
	if err := xml.Unmarshal(reply.Body, &root); err != nil {
		return reply, err
	}
	edit(&root)
	return XML(root)
}

// Child returns the first child of that name, or an empty element.
func (e *Element) Child(name string) *Element {
	for _, child := range e.Children {
		if child.XMLName.Local == name {
			return child
		}
	}
	return &Element{}
}

// Get returns the text of the first child of that name.
func (e *Element) Get(name string) string { return strings.TrimSpace(e.Child(name).Text) }

// Set replaces the children of that name with one that has the text, and returns it.
func (e *Element) Set(name, text string) *Element {
	e.Remove(func(child *Element) bool { return child.XMLName.Local == name })
	return e.Add(name, text)
}

// Add appends a child, and returns it.
func (e *Element) Add(name, text string) *Element {
	child := &Element{XMLName: xml.Name{Local: name}, Text: text}
	e.Children = append(e.Children, child)
	return child
}

// Remove deletes the children that match.
func (e *Element) Remove(matches func(*Element) bool) {
	e.Children = slices.DeleteFunc(e.Children, matches)
}

// Tags returns the tags of an EC2 resource.
func (e *Element) Tags() map[string]string {
	tags := map[string]string{}
	for _, tag := range e.Child("tagSet").Children {
		tags[tag.Get("key")] = tag.Get("value")
	}
	return tags
}
