package rig

// Address is a free loopback port for a process that is started many times.
type Address struct {
	HostPort string
	lease    portLease
}

// ReserveAddress returns an address that no other rig is given until Close.
func ReserveAddress() (*Address, error) {
	var a Address
	var port int
	err := a.lease.reserve(&port)
	a.HostPort = address(port)
	return &a, err
}

// Close ends the reservation.
func (a *Address) Close() error {
	a.lease.release()
	return nil
}
