# The bundled exemplar and rankboost models. Every other option has its default value.
licence: Apache-2.0
credit: >-
  NYU Depth v2, official training split (Silberman, Hoiem, Kohli and Fergus, 2012), whose authors
  ask for citation and name no licence, and any renders that the data lists, from monodepth synth.
