<nodes>
  <node id="ramp_start" x="0" y="-60"/>
  <node id="west" x="-100" y="0"/>
  <node id="join" x="250" y="0"/>
  <node id="narrows" x="450" y="0"/>
  <node id="fork" x="950" y="0"/>
  <node id="east" x="1200" y="0"/>
  <node id="cross" x="1120" y="-150"/>
  <node id="cross_west" x="950" y="-190"/>
  <node id="cross_east" x="1290" y="-110"/>
  <node id="ring_north" x="1150" y="-300"/>
  <node id="ring_west" x="1130" y="-320"/>
  <node id="ring_south" x="1150" y="-340"/>
  <node id="ring_east" x="1170" y="-320"/>
  <node id="farm" x="980" y="-320"/>
  <node id="school" x="1150" y="-490"/>
  <node id="harbour" x="1350" y="-320"/>
</nodes>
