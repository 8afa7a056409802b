package awsapi

import (
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"

	"github.com/fxamacker/cbor/v2"
)

// usesCBOR reports whether the call uses Smithy's RPC v2 protocol, as the Go SDK does for CloudWatch.
func usesCBOR(call *Call) bool { return call.HTTP.Header.Get("Smithy-Protocol") == "rpc-v2-cbor" }

func cborHeader() http.Header {
	return http.Header{"Content-Type": {"application/cbor"}, "Smithy-Protocol": {"rpc-v2-cbor"}}
}

// routeCloudWatch serves CloudWatch in CBOR, which moto does not speak. moto still stores the alarms, so a client of
// another protocol can create them and set their state.
func (m Moto) routeCloudWatch(call *Call) func() (Reply, error) {
	call.Operation = path.Base(call.HTTP.URL.Path)
	call.Write = !readOperation.MatchString(call.Operation)
	return func() (Reply, error) {
		if call.Operation != "DescribeAlarms" {
			return Reply{}, Errorf(http.StatusBadRequest, "InvalidAction",
				"The sandbox does not implement the CloudWatch operation %q in CBOR", call.Operation)
		}
		return m.describeAlarms(call)
	}
}

type alarm struct{ AlarmName, AlarmArn, StateValue, StateReason string }

func (m Moto) describeAlarms(call *Call) (Reply, error) {
	var in struct{ AlarmNames, AlarmTypes []string }
	if err := cbor.Unmarshal(call.Body, &in); err != nil {
		return Reply{}, Errorf(http.StatusBadRequest, "SerializationException", "%v", err)
	}
	form := url.Values{"Action": {"DescribeAlarms"}, "Version": {"2010-08-01"}}
	for i, name := range in.AlarmNames {
		form.Set("AlarmNames.member."+strconv.Itoa(i+1), name)
	}
	var out struct {
		MetricAlarms    []alarm `xml:"DescribeAlarmsResult>MetricAlarms>member" cbor:",omitempty"`
		CompositeAlarms []alarm `xml:"DescribeAlarmsResult>CompositeAlarms>member" cbor:",omitempty"`
	}
	if err := m.Query(call.HTTP.Context(), call.Scope(), "monitoring", form, &out); err != nil {
		return Reply{}, err
	}
	// CloudWatch returns only the types that are asked for, and metric alarms by default. moto returns all.
	if !slices.Contains(in.AlarmTypes, "CompositeAlarm") {
		out.CompositeAlarms = nil
	}
	if len(in.AlarmTypes) > 0 && !slices.Contains(in.AlarmTypes, "MetricAlarm") {
		out.MetricAlarms = nil
	}
	body, err := cbor.Marshal(out)
	return Reply{Status: http.StatusOK, Header: cborHeader(), Body: body}, err
}
