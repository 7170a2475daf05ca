"""The controller: reads the cluster from informers, decides in `stoker.fleet`, and applies that."""
