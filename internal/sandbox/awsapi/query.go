package awsapi

import (
	"encoding/xml"
	"net/http"
	"net/url"
	"strconv"
)

// Form returns the parameters of a call in the query protocol.
func (c *Call) Form() url.Values {
	// A part that does not parse is later reported as a missing parameter.
	form, _ := url.ParseQuery(c.HTTP.URL.RawQuery + "&" + string(c.Body))
	return form
}

// List reads the parameters PREFIX.1, PREFIX.2 and so on.
func List(form url.Values, prefix string) (items []string) {
	for i := 1; form.Has(prefix + "." + strconv.Itoa(i)); i++ {
		items = append(items, form.Get(prefix+"."+strconv.Itoa(i)))
	}
	return items
}

// Tags reads the parameters PREFIX.1.Key, PREFIX.1.Value and so on.
func Tags(form url.Values, prefix string) map[string]string {
	tags := map[string]string{}
	for i := 1; form.Has(prefix + "." + strconv.Itoa(i) + ".Key"); i++ {
		item := prefix + "." + strconv.Itoa(i)
		tags[form.Get(item+".Key")] = form.Get(item + ".Value")
	}
	return tags
}

// XML returns a successful reply.
func XML(body any) (Reply, error) {
	data, err := xml.Marshal(body)
	return Reply{Status: http.StatusOK, Header: http.Header{"Content-Type": {"text/xml"}}, Body: data}, err
}
