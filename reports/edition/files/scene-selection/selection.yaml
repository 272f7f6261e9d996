version: 1
scenes:
- name: rotterdam
  hs: rotterdam
- name: liverpool
  hs: liverpool
- name: gainesville
  hs: gainesville
- name: los-angeles
  hs: los-angeles
- name: samson
  hs: samson
- name: suburb
  hs: suburb
- name: landsat7-city
  hs: landsat7-city
- name: jasper-ridge
  hs: jasper-ridge
- name: paris
  hs: paris
- name: gulfport
  hs: gulfport
