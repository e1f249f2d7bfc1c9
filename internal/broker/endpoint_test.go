package broker

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSeveralAddressesMeanTheSameHoweverTheyAreWritten(t *testing.T) {
	want, err := ParseURL("amqp://app:a%2Cb@one:5672,[::1]:5673/shop?heartbeat=5")
	require.NoError(t, err)
	assert.Equal(t, "amqp://one:5672,[::1]:5673 shop", want.String()+" "+want.Vhost())
	user, password := want.Login()
	assert.Equal(t, "app a,b", user+" "+password)
	assert.NotContains(t, fmt.Sprintf("%v %+v %#v", want, want, want), "a,b")

	const first, second = "amqp://app:a,b@one/shop?heartbeat=5", "amqp://app:a,b@[::1]:5673/shop?heartbeat=5"
	for _, raw := range []string{
		"amqp://app:a,b@one,[::1]:5673/shop?heartbeat=5",
		"amqp://app:a,b@one:5672, [::1]:5673/shop?heartbeat=5",
		first + "," + second,
		first + " , " + second + ",",
		first + ",\r\n  AMQP" + second[len("amqp"):] + "\n",
	} {
		got, err := ParseURL(raw)
		require.NoError(t, err, raw)
		assert.True(t, want.Equal(got), raw)
	}
	fewer, err := ParseURL(first)
	require.NoError(t, err)
	assert.False(t, want.Equal(fewer))
}

var badLists = map[string]string{
	"amqp://app:hunter2@one/a,amqp://app:hunter2@two/b":                 "different vhosts",
	"amqp://app:hunter2@one,amqp://app:hunter2@two/shop":                "different vhosts",
	"amqps://app:hunter2@one,amqp://app:hunter2@two":                    "without TLS",
	"amqp://app:hunter2@one,amqp://two":                                 "with and without a login",
	"amqp://hunter2:12,amqp://hunter2@one":                              "with and without a login",
	"amqp://app:hunter2@one,app:hunter2@two":                            "comma between two @",
	"amqp://app:hunter2@one/shop,two/shop":                              "%2C",
	"amqp://app:hunter2@one,,two":                                       "is not an AMQP URL",
	"amqp://app:hunter2@one,two:99999":                                  "is not an AMQP URL",
	"amqp://app:hunter2@one;amqp://app:hunter2@two":                     "stray @",
	"amqp://app:12,hunter2/@one":                                        "stray @",
	"amqp://app:hunter2@one" + strings.Repeat(",two", 64):               "more than 64",
	"amqp://app:hunter2@one" + strings.Repeat(",amqp://app:pw@two", 99): "more than 64",
}

func TestABadListOfAddressesIsExplainedWithoutItsPassword(t *testing.T) {
	for raw, advice := range badLists {
		_, err := ParseURL(raw)
		require.ErrorContains(t, err, advice, raw)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzURL(f *testing.F) {
	for raw := range badLists {
		f.Add(strings.ReplaceAll(raw, "hunter2", "pw"), "")
	}
	f.Add("a,", ",b")
	f.Fuzz(func(t *testing.T, before, after string) {
		if strings.Contains(before+after, "hunter2") || strings.Contains(before, "@") {
			t.Skip("what follows an @ may rightly be read as an address")
		}
		shown := ""
		if e, err := ParseURL("amqp://app:" + before + "hunter2" + after + "@one,two/shop"); err != nil {
			shown = err.Error()
		} else {
			shown = e.String() + e.Vhost()
		}
		require.NotContains(t, shown, "hunter2")
	})
}
