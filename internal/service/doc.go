// Package service tests ortrace as the flight recorder of programs that run for long.
package service
