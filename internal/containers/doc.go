// Package containers tests ortrace from inside pid and mount namespaces, and across them.
package containers
